import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {
    // A test runs in Node, and sends some of its functions to the browser.
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
    rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' },
  },
];
