import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/"] },
  js.configs.recommended,
  { rules: { "no-eval": "error", "no-var": "error", "prefer-const": "error" } },
  // Scripts for browsers end in .js, and scripts for Node in .mjs.
  { files: ["**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
