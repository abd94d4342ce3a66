# Runs the minitest files given, or all, and reports to Shunt. A file that does not load hides only its own tests.
module ShuntReporter
  FILES = {} # By the name of a test class, the file that first defined it.

  def self.write(line)
    require "json" # Late, so that Bundler has chosen its version.
    text = line.transform_values { |value| value.to_s.dup.force_encoding("UTF-8").scrub }
    File.write(ENV.fetch("TEST_RESULTS_FILE"), "#{JSON.generate(text)}\n", mode: "ab")
  end

  def self.test_files
    specs = minitest_specs? ? Dir["spec/**/*_spec.rb"] : []
    named = (Dir["test/**/{*_test,test_*,*_spec,spec_*}.rb"] + specs).uniq.sort
    files = named.grep_v(%r{\Atest/(system|dummy|fixtures)/|/(test|spec)_helper\.rb\z})
    files.empty? ? Dir["test/test{,s}.rb"] : files
  end

  def self.minitest_specs?
    !File.exist?(".rspec") && Dir["spec/**/*.rb"].any? { |file| File.binread(file) =~ %r{minitest/|Minitest::} }
  end

  def self.load_file(file)
    require File.expand_path(file)
  rescue ScriptError, StandardError, SystemExit => e
    write(status: "unloaded", file: file, output: e.full_message(highlight: false, order: :bottom))
  ensure
    Minitest::Runnable.runnables.each { |test_class| FILES[test_class.name] ||= file } if defined?(Minitest::Runnable)
  end

  def record(result)
    status = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
    defined_in = result.source_location.first.to_s
    file = defined_in =~ %r{(_test|_spec|/(test|spec)_(?!helper)[^/]*)\.rb\z} ? defined_in : FILES[result.klass]
    # A spec's method is numbered by its position.
    name = "#{result.klass}##{result.name.sub(/\Atest_\d{4}_/, '')}"
    ShuntReporter.write(status: status, file: file, name: name, output: status == "failed" ? result : "")
    super
  end

  def report
    ShuntReporter.write(status: "ended")
    super
  end
end

ENV["RAILS_ENV"] = "test"
files = ARGV.empty? ? ShuntReporter.test_files : ARGV.slice!(0..-1)
files.each { |file| ShuntReporter.load_file(file) }
require "minitest/autorun"
Minitest::CompositeReporter.prepend(ShuntReporter)
ShuntReporter.write(status: "started")
