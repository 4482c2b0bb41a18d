import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

// Paths are from the repository's root, where the `lint` script runs.
export default defineConfig(
  { ignores: ["**/dist"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-console": "error", "prefer-const": "error" } },
  {
    files: ["broker/src/frontends/console/assets/**/*.js"],
    rules: {
      // The `typecheck` script finds undefined names, and knows the browser's.
      "no-undef": "off",
      "no-shadow": "error",
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "Build elements with h(), so that text stays text." })),
      ],
    },
  },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked, typescript.configs.stylisticTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/no-floating-promises": [
        "error",
        { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: ["describe", "it"] }] },
      ],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    },
  },
);
