// Prints the C++ sources of the "core" or the "v8" addon, for both build systems.
import { readdirSync } from 'node:fs';

const sources = readdirSync('native', { recursive: true })
  .map((path) => `native/${path.replaceAll('\\', '/')}`)
  .filter((path) => path.endsWith('.cc') && path.startsWith('native/v8/') === (process.argv[2] === 'v8'));
console.log(sources.sort().join(' '));
