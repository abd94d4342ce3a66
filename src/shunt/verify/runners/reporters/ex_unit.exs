defmodule Shunt.Formatter do
  @moduledoc "An ExUnit formatter for Shunt. ExUnit has no structured report of its own."
  use GenServer

  def init(_options), do: {:ok, write(status: "started")}

  def handle_cast({:suite_finished, _times}, _state), do: {:noreply, write(status: "ended")}

  def handle_cast({:test_finished, test}, state) do
    {status, output} = outcome(test)
    # A doctest is numbered by its position.
    name = String.replace(to_string(test.name), ~r/^(doctest .*) \(\d+\)$/, "\\1")
    write(status: status, file: test.tags.file, name: "#{inspect(test.module)} #{name}", output: output)
    {:noreply, state}
  end

  def handle_cast(_event, state), do: {:noreply, state}

  defp outcome(%{state: nil}), do: {"passed", ""}
  defp outcome(%{state: {:invalid, _module}}), do: {"failed", "setup_all failed"}

  defp outcome(%{state: {:failed, failures}} = test) do
    {"failed", ExUnit.Formatter.format_test_failure(test, failures, 1, 120, fn _kind, text -> text end)}
  end

  defp outcome(_skipped_or_excluded), do: {"skipped", ""}

  defp write(fields) do
    line = Enum.map_join(fields, ",", fn {key, value} -> ~s("#{key}":"#{escape(value)}") end)
    File.write!(System.fetch_env!("TEST_RESULTS_FILE"), "{#{line}}\n", [:append])
  end

  # Elixir has JSON only from 1.18.
  defp escape(text) do
    for <<byte <- text>>, into: "" do
      if byte < 32 or byte in [?", ?\\], do: "\\u00" <> Base.encode16(<<byte>>), else: <<byte>>
    end
  end
end
