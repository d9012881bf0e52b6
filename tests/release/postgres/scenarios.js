'use strict';
// What can happen to a server that has the example extension.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { eventually } = require('./server.js');

const ROWS = 300;
const FAULT = "SELECT nearest('{-1234, 0, 0}')";
// The kernel has no bug, so it is given one: it writes to address 0 if the query starts with -1234.
const BUG = `{
  .reg .b64 %where;
  .reg .b32 %first;
  .reg .pred %unlucky;
  ld.param.u64 %where, [nearest_param_4];
  ld.u32 %first, [%where];
  setp.eq.u32 %unlucky, %first, 0xC49A4000;
  mov.u64 %where, 0;
  @%unlucky st.global.u32 [%where], %first;
}`;

const README = fs.readFileSync('examples-c/postgres/README.md', 'utf8');
const [TABLE, SETTINGS, FIRST_SEARCH] = [...README.matchAll(/```(?:sql|ini)\n([^`]*)```/g)].map((match) => match[1]);

const row = (id) => [(id * 37) % 101, (id * 11) % 53, id];
const query = (number) => [(number * 13) % 101, (number * 7) % 53, (number * 29) % ROWS];
const search = (number) => `SELECT nearest('{${query(number)}}')`;

/** The numbers are whole, so the GPU's sums are exact. A tie goes to the lower id. */
function expected(number) {
  const distance = (id) => row(id).reduce((sum, x, i) => sum + (x - query(number)[i]) ** 2, 0);
  const distances = Array.from({ length: ROWS }, (_, id) => distance(id));
  return String(distances.indexOf(Math.min(...distances)));
}

const checkSearch = async (session, number) => assert.equal(await session.ask(search(number)), expected(number));
const read = (pid, file) => fs.readFileSync(`/proc/${pid}/${file}`, 'utf8');
const threads = (pid) => fs.readdirSync(`/proc/${pid}/task`).length;
const hasSocket = (server) => fs.existsSync(`${server.data}/pg_stat_tmp/nearest.sock`);
const backendOf = async (session) => Number(await session.ask('SELECT pg_backend_pid()'));
const workerOf = async (server) =>
  Number(await server.ask("SELECT pid FROM pg_stat_activity WHERE backend_type = 'nearest'"));

/** The server's processes and cuhold's workers, which all run programs in its folder. */
function processesOf(server) {
  const isOurs = (pid) => {
    try {
      return fs.readlinkSync(`/proc/${pid}/exe`).startsWith(`${server.folder}/`) && !/psql/.test(read(pid, 'comm'));
    } catch {
      return false;
    }
  };
  return fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name) && isOurs(name));
}

async function setUp(server) {
  const ptx = `${server.share}/extension/nearest.ptx`;
  fs.writeFileSync(ptx, fs.readFileSync(ptx, 'utf8').replace(/^\s*ld\.param/m, `${BUG}\n$&`));
  await server.start();
  const rows = Array.from({ length: ROWS }, (_, id) => `(${id}, '{${row(id)}}')`);
  assert.equal(await server.ask(TABLE), '');
  assert.equal(await server.ask(`INSERT INTO items VALUES ${rows}`), '');
  assert.match(await server.ask('CREATE EXTENSION nearest'), /add nearest to shared_preload_libraries/);
  await server.stop('fast');
  server.configure(SETTINGS);
  await server.start();
  assert.equal(await server.ask('CREATE EXTENSION nearest'), '');
}

/** Three sessions search before, during and after `event`, and each answer must be right. */
async function amidSearches(server, event) {
  const sessions = [server.session(), server.session(), server.session()];
  let [number, isOver] = [0, false];
  await Promise.all(sessions.map((session) => checkSearch(session, number++)));
  const keepSearching = async (session) => {
    while (!isOver) await checkSearch(session, number++);
    await checkSearch(session, number++);
    session.close();
  };
  await Promise.all([...sessions.map(keepSearching), event().then(() => (isOver = true))]);
}

/** Gives `interrupt` the id of a backend whose search cannot finish, because the worker is stopped. */
async function interrupted(server, session, interrupt) {
  await checkSearch(session, 1);
  const [backend, worker] = [await backendOf(session), await workerOf(server)];
  const resume = () => fs.existsSync(`/proc/${worker}`) && process.kill(worker, 'SIGCONT');
  process.once('exit', resume); // Or a failure would leave it stopped for ever.
  process.kill(worker, 'SIGSTOP');
  await eventually('the worker to stop', () =>
    fs.readdirSync(`/proc/${worker}/task`).every((thread) => /State:\s+T/.test(read(thread, 'status'))),
  );
  const answer = session.ask(search(2));
  const event = `SELECT wait_event FROM pg_stat_activity WHERE pid = ${backend}`;
  await eventually('the search', async () => (await server.ask(event)) === 'Extension');
  await interrupt(backend, worker);
  await answer;
  process.off('exit', resume);
  resume();
  return answer;
}

async function searchesFindTheNearestRow(server) {
  await setUp(server);
  const session = server.session();
  for (let number = 0; number < 10; number++) await checkSearch(session, number);
  for (const pid of [server.postmaster.pid, await backendOf(session)]) assert.equal(threads(pid), 1);
  for (const pid of [server.postmaster.pid, await backendOf(session), await workerOf(server)]) {
    assert.doesNotMatch(read(pid, 'maps'), /libcuda\.so|libcuhold_sim/);
  }

  for (const bad of ['{1,2}', '{}', '{{1},{2},{3}}', '{1,2,NULL}']) {
    assert.match(await session.ask(`SELECT nearest('${bad}')`), /must be a list of 3 numbers/);
  }
  for (const bad of ['NaN', '-1e30']) {
    assert.match(await session.ask(`SELECT nearest('{1,2,${bad}}')`), /-1e15 to 1e15/);
  }
  assert.match(await server.ask(`CREATE ROLE guest; SET ROLE guest; ${search(0)}`), /permission denied/);

  await session.ask("INSERT INTO items VALUES (-7, '{900,900,900}')");
  assert.equal(await session.ask("SELECT nearest_refresh(); SELECT nearest('{901,900,900}')"), '-7');
  assert.equal(await session.ask(`TRUNCATE items; SELECT nearest_refresh(); ${search(0)} IS NULL`), 't');
  assert.equal(await session.ask(`DROP EXTENSION nearest; ${FIRST_SEARCH}`), '2');
  await session.ask("INSERT INTO items VALUES (3, '{1,2}'); SELECT nearest_refresh()");
  await eventually('the worker to refuse the row', () => /of 3 numbers[^]*"nearest".* exit code 1\n$/.test(server.log));
  assert.match(await session.ask(`SET statement_timeout = 200; ${search(0)}`), /due to statement timeout/);
}

async function mishapsLeaveOtherSessionsRight(server) {
  await setUp(server);
  const session = server.session();
  const signal = (how) => async (pid) => assert.equal(await server.ask(`SELECT pg_${how}_backend(${pid})`), 't');
  const mappings = async () => read(await backendOf(session), 'maps').match(/memfd:cuhold/g).length;

  await amidSearches(server, async () => {
    assert.match(await interrupted(server, session, signal('cancel')), /canceling statement due to user request/);
    await checkSearch(session, 3);
    assert.match(await interrupted(server, server.session(), signal('terminate')), /terminating connection/);

    const worker = await workerOf(server);
    assert.match(await session.ask(FAULT), /ERROR: .*ILLEGAL_ADDRESS/);
    await checkSearch(session, 4);
    assert.equal(await workerOf(server), worker);

    // The cancelled search must not keep the old connection's memory.
    const before = await mappings();
    await signal('terminate')(`${worker}, 60000`);
    await checkSearch(session, 5);
    assert.notEqual(await workerOf(server), worker);
    assert.equal(await mappings(), before);
  });
}

/** After a SIGKILL, the postmaster ends every session and starts afresh. */
async function crashesAndStopsLeaveNothing(server) {
  const nothingIsLeft = async () => {
    await eventually('every process to end', () => processesOf(server).length === 0);
    assert(!hasSocket(server), 'the socket is left');
  };
  const serves = async () => {
    await checkSearch(server, 6);
    assert(hasSocket(server) && processesOf(server).some((pid) => /cuhold/.test(read(pid, 'cmdline'))));
  };

  await setUp(server);
  for (const choose of [(backend) => backend, (backend, worker) => worker]) {
    const from = server.log.length;
    const answer = await interrupted(server, server.session(), (...pids) => process.kill(choose(...pids), 'SIGKILL'));
    assert.match(answer, /connection to server was lost/);
    await server.untilReady(from);
    await serves();
  }
  for (const mode of ['fast', 'immediate']) {
    await server.stop(mode);
    await nothingIsLeft();
    await server.start();
    await serves();
  }

  const busy = server.session();
  const backend = await backendOf(busy);
  const endless = busy.ask("DO 'BEGIN LOOP PERFORM nearest(''{1,2,3}''); END LOOP; END'");
  await eventually('the searches', () => /memfd:cuhold/.test(read(backend, 'maps')));
  server.postmaster.kill('SIGKILL');
  assert.match(await endless, /connection to server was lost/);
  await nothingIsLeft();
  await server.start();
  await serves();
}

module.exports = {
  searches_find_the_nearest_row_and_refuse_bad_vectors: searchesFindTheNearestRow,
  a_cancel_a_fault_and_ended_processes_leave_other_sessions_right: mishapsLeaveOtherSessionsRight,
  crashes_are_survived_and_every_stop_leaves_nothing: crashesAndStopsLeaveNothing,
};
