import { readdirSync, readFileSync } from "node:fs";
import type { Plugin } from "vite";
import lock from "./package-lock.json" with { type: "json" };

/** Minifying strips the notices of the libraries and fonts, so they are shipped in a file beside them. */
export function licenses(): Plugin {
  return {
    name: "licenses",
    generateBundle() {
      const shipped = Object.entries(lock.packages).filter(([folder, about]) => folder && !("dev" in about));
      const source = shipped.map(([folder]) => notice(folder)).join(`\n\n${"=".repeat(80)}\n\n`);
      this.emitFile({ type: "asset", fileName: "assets/licenses.txt", source: `${source}\n` });
    },
  };
}

function notice(folder: string): string {
  const file = readdirSync(folder)
    .sort()
    .find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} has no licence file, so it cannot be shipped`);
  const text = readFileSync(`${folder}/${file}`, "utf8").replaceAll("\r\n", "\n").trim();
  return `${folder.split("node_modules/").at(-1)}\n\n${text}`;
}
