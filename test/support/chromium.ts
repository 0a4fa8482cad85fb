import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

/** Starts the Chromium that CHROMIUM names, or the one on PATH, headless. The caller closes it. */
export function launchChromium() {
  const onPath = (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
  if (!executablePath) throw new Error('these tests need Chromium: put it on PATH, or name it in CHROMIUM');
  return chromium.launch({ executablePath, args: ['--disable-quic'] });
}
