'use strict';
// A PostgreSQL of the test's own. It is a copy, with cuhold and the extension, that an unprivileged user can reach.

const assert = require('node:assert/strict');
const { execFileSync, spawn, spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

const FETCHED = 'build/postgres';
const KIT = 'build/tests/postgres/kit.tar.xz';
const EXTENSION = 'build/examples-c/postgres';
const PATIENCE_MS = 60_000;
const END_OF_ANSWER = '<end>\n';

function skip(reason) {
  console.log(reason);
  process.exit(77);
}

async function eventually(what, condition) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await condition()); await sleep(10)) {
    assert(Date.now() < deadline, `waited too long for ${what}`);
  }
}

/** In a GPU bundle the server is packed, and there may be no xz. */
function copyServer(folder) {
  const ran = (program, ...args) => spawnSync(program, args).status === 0;
  const copied = fs.existsSync(FETCHED)
    ? ran('cp', '--recursive', '--dereference', FETCHED, folder)
    : ran('tar', '-xf', KIT, '-C', folder) || ran('python3', '-m', 'tarfile', '-e', KIT, folder);
  assert(copied, 'no PostgreSQL; run `make programs`');
}

/** PostgreSQL refuses to run as root. */
function unprivileged() {
  if (process.getuid() !== 0) return {};
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  return { uid: id('-u'), gid: id('-g') };
}

/** One psql, which keeps its connection. */
class Session {
  #output = '';
  #psql;
  #hasEnded = false;

  constructor({ bin, folder, options }) {
    const args = ['--no-psqlrc', '--quiet', '--no-align', '--tuples-only', '--host', folder, '--username=postgres'];
    // One pipe keeps errors in order with answers.
    this.#psql = spawn('sh', ['-c', 'exec "$@" 2>&1', 'sh', `${bin}/psql`, ...args], options);
    this.#psql.stdout.on('data', (text) => (this.#output += text));
    this.#psql.stdin.on('error', () => {});
    this.#psql.on('close', () => (this.#hasEnded = true));
  }

  /** Resolves to what psql prints, be it rows or an error. */
  async ask(sql) {
    this.#psql.stdin.write(`${sql};\n\\echo ${END_OF_ANSWER}`);
    await eventually(sql, () => this.#hasEnded || this.#output.endsWith(END_OF_ANSWER));
    const answer = this.#output.replace(END_OF_ANSWER, '').trim();
    this.#output = '';
    return answer;
  }

  close() {
    this.#psql.stdin.end();
  }
}

class Server {
  log = '';
  postmaster;

  constructor(folder, version, user) {
    const home = `${folder}/postgres`;
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('PG')));
    const libraries = [`${folder}/dist/lib`, `${home}/lib`, env.LD_LIBRARY_PATH].filter(Boolean).join(':');
    this.folder = folder;
    this.bin = `${home}/usr/lib/postgresql/${version}/bin`;
    this.share = `${home}/usr/share/postgresql/${version}`;
    this.data = `${home}/data`;
    this.options = { ...user, cwd: folder, env: { ...env, LD_LIBRARY_PATH: libraries, LC_ALL: 'C', HOME: folder } };
    process.on('exit', (code) => {
      this.postmaster?.kill('SIGQUIT');
      if (code !== 0 && this.log) console.log(`== The server's log\n${this.log}`);
    });
  }

  configure(settings) {
    fs.appendFileSync(`${this.data}/postgresql.conf`, `${settings}\n`);
  }

  async start() {
    const args = ['-D', this.data, '-k', this.folder, '-c', 'listen_addresses=', '-c', 'port=5432', '-F'];
    const from = this.log.length;
    this.postmaster = spawn(`${this.bin}/postgres`, args, { ...this.options, stdio: ['ignore', 'ignore', 'pipe'] });
    this.postmaster.stderr.on('data', (text) => (this.log += text));
    await this.untilReady(from);
  }

  untilReady(from) {
    return eventually('the server', () => {
      assert.equal(this.postmaster.exitCode, null, 'the server has ended');
      return this.log.includes('ready to accept connections', from);
    });
  }

  async stop(mode) {
    const control = spawn(`${this.bin}/pg_ctl`, ['stop', '-D', this.data, '-m', mode], this.options);
    await eventually('pg_ctl', () => control.exitCode !== null && this.postmaster.exitCode !== null);
    assert.deepEqual([control.exitCode, this.postmaster.exitCode], [0, 0]);
  }

  session() {
    return new Session(this);
  }

  /** In a session of its own. */
  async ask(sql) {
    const session = this.session();
    const answer = await session.ask(sql);
    session.close();
    return answer;
  }
}

function install() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'pg-'));
  copyServer(folder);
  const version = fs.readFileSync(`${folder}/postgres/version`, 'utf8').trim();
  if (!version) skip("needs Debian's PostgreSQL, which only apt can fetch");

  const user = unprivileged();
  const server = new Server(folder, version, user);
  fs.cpSync(`${EXTENSION}/lib`, `${server.bin}/../lib`, { recursive: true });
  fs.cpSync(`${EXTENSION}/share`, server.share, { recursive: true });
  fs.cpSync('dist', `${folder}/dist`, { recursive: true, filter: (file) => !file.endsWith('.node') });
  fs.chmodSync(server.data, 0o700);
  if (user.uid) {
    const report = process.env.CUHOLD_SIM_REPORT;
    if (report) fs.appendFileSync(report, '');
    execFileSync('chown', ['--recursive', `${user.uid}:${user.gid}`, folder, ...(report ? [report] : [])]);
  }

  const { stderr } = spawnSync(`${server.bin}/postgres`, ['--version'], server.options);
  if (/version `GLIBC\S* not found/.test(stderr)) skip('the PostgreSQL in the bundle needs a newer C or C++ runtime');
  server.configure('shared_buffers = 4MB\ndynamic_shared_memory_type = mmap\njit = off');
  return server;
}

module.exports = { eventually, install };
