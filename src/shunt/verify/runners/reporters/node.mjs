// A `node --test` reporter for Shunt. Node's TAP and JUnit reporters do not say which file a passing test is in.
import { appendFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

const write = (line) => appendFileSync(process.env.TEST_RESULTS_FILE, JSON.stringify(line) + "\n");
const pathOf = (file = "") => (file.startsWith("file:") ? fileURLToPath(file) : file && resolve(file));
const describe = (error) => String(error?.cause?.stack ?? error?.cause ?? error?.message ?? "");

export default async function* reporter(events) {
  const titles = [];
  const printed = new Map();
  for await (const { type, data } of events) {
    const file = pathOf(data?.file);
    if (type === "test:stderr") printed.set(file, ((printed.get(file) ?? "") + data.message).slice(-4000));
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const failed = type === "test:fail";
    const error = data.details?.error;
    const name = [...titles.slice(0, data.nesting), data.name].join(" > ");
    if (data.nesting === 0 && resolve(data.name) === file) {
      // The file itself is reported when it has no tests, or fails outside them.
      if (failed) write({ status: "unloaded", file, output: printed.get(file) ?? describe(error) });
      else write({ status: "passed", file, name: "(file)" });
    } else if (data.details?.type === "suite") {
      if (failed && error?.failureType !== "subtestsFailed") {
        write({ status: "unloaded", file, name: `${name} > `, output: describe(error) });
      }
    } else if (data.skip || data.todo) {
      write({ status: "skipped", file, name });
    } else {
      const seconds = (data.details?.duration_ms ?? 0) / 1000;
      write({ status: failed ? "failed" : "passed", file, name, output: describe(error), seconds });
    }
  }
}
