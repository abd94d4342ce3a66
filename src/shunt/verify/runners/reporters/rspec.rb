# An RSpec formatter for Shunt. RSpec's own ids move when an example is added above,
# and the description that it makes up for a one-liner depends on how the example ends.
class ShuntFormatter
  RSpec::Core::Formatters.register self, :example_finished, :message, :dump_summary

  STATUSES = { passed: "passed", failed: "failed", pending: "skipped" }.freeze

  def initialize(_output)
    write(status: "started")
  end

  # RSpec sums up also when an example calls `exit`, which then is the exception in flight.
  def dump_summary(_summary)
    write(status: "ended") unless $!.is_a?(SystemExit)
  end

  def example_finished(notification)
    example = notification.example
    result = example.execution_result
    title = example.metadata[:description_args].first || "(unnamed)"
    name = "#{example.example_group.metadata[:full_description]} #{title}".gsub(/:0x\h{8,}/, "")
    output = result.status == :failed ? notification.fully_formatted(1) : ""
    write(status: STATUSES[result.status], file: example.metadata[:rerun_file_path], name: name, output: output)
  end

  # A file that does not load, or a failed suite hook, stops every example.
  def message(notification)
    return unless notification.message =~ /^(An error occurred (while|in a `before)|While loading )/

    write(status: "unloaded", output: notification.message.strip)
  end

  private

  def write(line)
    require "json" # Late, so that Bundler has chosen its version.
    text = line.transform_values { |value| value.to_s.dup.force_encoding("UTF-8").scrub }
    File.write(ENV.fetch("TEST_RESULTS_FILE"), "#{JSON.generate(text)}\n", mode: "ab")
  end
end
