// Run from the repository's root, with ESLint's packages on NODE_PATH.
import { createRequire } from "node:module";

const { recommended } = createRequire(import.meta.url)("@eslint/js").configs;

// tsc checks for undefined names, and knows the browser's.
export default [recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];
