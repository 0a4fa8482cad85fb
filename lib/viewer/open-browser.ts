import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

/** An opener that has not failed by now is taken to be the browser itself, which stays. */
const PATIENCE_MS = 2000;

function chooseOpener(): string | undefined {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  if (BROWSER) return BROWSER;
  if (process.platform === 'darwin') return 'open';
  if (process.platform === 'win32') return 'explorer.exe';
  return DISPLAY || WAYLAND_DISPLAY ? 'xdg-open' : undefined;
}

/** False if there is no browser to be had. No shell is involved, so the path stays a path. */
export async function openInBrowser(path: string): Promise<boolean> {
  const opener = chooseOpener();
  if (!opener) return false;
  const child = spawn(opener, [path], { stdio: 'ignore', detached: true });
  // Explorer exits with 1 even when it has succeeded.
  const exited = once(child, 'exit').then(
    ([code]) => code === 0 || opener === 'explorer.exe',
    () => false,
  );
  const hasOpened = await Promise.race([exited, sleep(PATIENCE_MS, true, { ref: false })]);
  child.unref();
  return hasOpened;
}
