import type { TaskKind } from '../events';
import type { TaskName } from './streams';

/** By libuv's uv_fs_type. */
const FS_CALLS = (
  'custom open close read write sendfile stat lstat fstat ftruncate utime futime access chmod fchmod fsync fdatasync ' +
  'unlink rmdir mkdir mkdtemp rename scandir link symlink readlink chown fchown realpath copyfile lchown opendir ' +
  'readdir closedir statfs mkstemp lutime'
).split(' ');

/** Node's C++ job classes whose names are not simply the function's. */
const CRYPTO_JOBS: ReadonlyArray<readonly [RegExp, string]> = [
  [/KeyPairGen/, 'generateKeyPair'],
  [/SecretKeyGen/, 'generateKey'],
  [/RandomPrime/, 'generatePrime'],
  [/CheckPrime/, 'checkPrime'],
  [/RandomBytes/, 'randomBytes'],
  [/DHBits/, 'diffieHellman'],
  [/KeyExport/, 'exportKey'],
  [/CipherTraits/, 'cipher'],
  [/Encapsulate/, 'encapsulate'],
  [/Decapsulate/, 'decapsulate'],
];

function cryptoName(symbol: string): string {
  const job =
    CRYPTO_JOBS.find(([pattern]) => pattern.test(symbol))?.[1] ??
    /INS0_\d+(\w+?)Traits/.exec(symbol)?.[1]?.toLowerCase();
  return job ? `crypto.${job}` : 'crypto';
}

function translate(raw: string): [TaskKind, string] {
  const [family, detail = '', symbol = ''] = raw.split(':');
  if (family === 'fs') return ['fs', `fs.${FS_CALLS[Number(detail)] ?? detail}`];
  if (family === 'getaddrinfo') return ['dns', 'dns.lookup'];
  if (family === 'getnameinfo') return ['dns', 'dns.lookupService'];
  if (family === 'random') return ['crypto', 'crypto.random'];
  if (family === 'addon')
    return ['addon', detail ? `addon.${detail.replace(/(\.(glibc|musl))?\.node$/, '')}` : 'addon'];
  if (detail === 'crypto') return ['crypto', cryptoName(symbol)];
  if (detail === 'zlib') return ['zlib', 'zlib'];
  // From Node 26, some calls of fs are one job of Node's own, such as "fs.readfile".
  if (detail.startsWith('fs.')) return ['fs', detail.replace(/file$/, 'File')];
  return ['other', detail || 'other'];
}

const MAX_NAMES = 1000;

/** Turns the names in a file into the ones that users know. */
export class TaskNames {
  private readonly byRaw = new Map<string, TaskName>();
  private readonly byName = new Map<string, TaskName>();

  of(raw: string): TaskName {
    const known = this.byRaw.get(raw);
    if (known) return known;
    if (this.byRaw.size >= MAX_NAMES && raw !== 'other') return this.of('other');
    const [kind, name] = translate(raw);
    const taskName = this.byName.get(name) ?? { kind, name };
    this.byName.set(name, taskName);
    this.byRaw.set(raw, taskName);
    return taskName;
  }
}
