# Runs the test-unit files given, or all, and reports to Shunt. A file that does not load hides only its own tests.
require "test/unit"

class ShuntListener
  def self.write(line)
    require "json" # Late, so that Bundler has chosen its version.
    text = line.transform_values { |value| value.to_s.dup.force_encoding("UTF-8").scrub }
    File.write(ENV.fetch("TEST_RESULTS_FILE"), "#{JSON.generate(text)}\n", mode: "ab")
  end

  def initialize(files)
    @files = files # By test class, the file that first defined it.
    @faults = []
  end

  def attach_to_mediator(mediator)
    mediator.add_listener(Test::Unit::TestResult::FAULT) { |fault| @faults << fault }
    mediator.add_listener(Test::Unit::TestCase::FINISHED_OBJECT) { |test| report(test) }
  end

  def report(test)
    skips, failures = @faults.grep_v(Test::Unit::Notification).partition do |fault|
      fault.is_a?(Test::Unit::Omission) || fault.is_a?(Test::Unit::Pending)
    end
    @faults = []
    status = failures.any? ? "failed" : skips.any? ? "skipped" : "passed"
    output = failures.map(&:long_display).join("\n")
    ShuntListener.write(status: status, file: @files[test.class], name: "#{test.class.name}##{test.local_name}", output: output)
  end
end

files = ARGV.empty? ? Dir["test/**/{*_test,test_*,test-*}.rb"].sort.grep_v(%r{\Atest/(lib|fixtures)/|helper\.rb\z}) : ARGV.slice!(0..-1)
files = Dir["test/test{,s}.rb"] if files.empty?
defined_in = {}
# Ruby's own gems have Rake load this helper first.
[*Dir["test/lib/helper.rb"], *files].each do |file|
  require File.expand_path(file)
rescue ScriptError, StandardError, SystemExit => e
  ShuntListener.write(status: "unloaded", file: file, output: e.full_message(highlight: false, order: :bottom))
ensure
  Test::Unit::TestCase::DESCENDANTS.each { |test_class| defined_in[test_class] ||= file }
end
ShuntListener.write(status: "started")
Test::Unit::AutoRunner.prepare { |runner| runner.listeners << ShuntListener.new(defined_in) }
passed = Test::Unit::AutoRunner.run
ShuntListener.write(status: "ended")
exit passed
