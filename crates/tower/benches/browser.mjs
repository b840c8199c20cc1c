// The browser's solver beside ALTCHA's, each on one worker of the same Chromium, taking turns.
//
//   node crates/tower/benches/browser.mjs PATH/altcha/dist/workers/sha.js
import { spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

const ROUNDS = 5;
const TIME_LIMIT_MS = 120_000;

// Our puzzle has no solution, so that its whole range is searched.
const page = `<script src="/ours.js"></script><script type="module">
  const perSecond = async (count, work) => {
    const start = performance.now();
    return (await work() ?? count) / (performance.now() - start) * 1000;
  };
  const ours = (range) => perSecond(range, async () => {
    const puzzle = new DataView(new ArrayBuffer(57));
    puzzle.setUint32(0, 0x01010200);
    puzzle.setUint32(8, range);
    const text = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes)));
    await cllPuzzle.solve(text(puzzle.buffer) + "." + text(32), { workers: 1 }).catch((error) => {
      if (!error.message.includes("no solution")) throw error;
    });
  });
  const altcha = async () => {
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new Uint8Array([1, 2, 0, 2, 0, 0])));
    const keyPrefix = [...digest.slice(0, 16)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
    const parameters = { algorithm: "SHA-256", cost: 1, salt: "01", nonce: "02", keyPrefix };
    const worker = new Worker("/altcha.js");
    return perSecond(0, () => new Promise((resolve) => {
      worker.onmessage = ({ data }) => resolve(data.counter + 1);
      worker.postMessage({ type: "work", challenge: { parameters } });
    })).finally(() => worker.terminate());
  };
  const rounds = [];
  for (let round = 0; round < ${ROUNDS}; round++) {
    rounds.push({ ours: await ours(2 ** 24), altcha: await altcha(), short: await ours(2 ** 19) });
  }
  await fetch("/done?" + encodeURIComponent(JSON.stringify(rounds)));
</script>`;

const files = {
  "/": ["text/html", page],
  "/ours.js": ["text/javascript", readFileSync(new URL("../src/solver.js", import.meta.url))],
  "/altcha.js": ["text/javascript", readFileSync(process.argv[2])],
};

function report(rounds) {
  const median = (of) => rounds.map(of).sort((a, b) => a - b)[ROUNDS >> 1];
  console.log(`hashes a second: ours ${median((it) => it.ours).toFixed(0)}, ALTCHA's ${median((it) => it.altcha).toFixed(0)}`);
  console.log(`median ratio: ${median((it) => it.ours / it.altcha).toFixed(1)}`);
  console.log(`the longest search at the default work: ${median((it) => 2 ** 19 / it.short * 1000).toFixed(0)} ms`);
}

const profile = mkdtempSync(join(tmpdir(), "cll-browser-"));
const server = createServer((request, response) => {
  const [path, query] = request.url.split("?");
  const [type, body] = files[path] ?? ["text/plain", ""];
  response.writeHead(200, { "content-type": type, connection: "close" }).end(body);
  if (path === "/done") {
    report(JSON.parse(decodeURIComponent(query)));
    process.exitCode = 0;
    browser.kill();
  }
});
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
process.exitCode = 1;
const options = ["--headless", "--no-sandbox", "--disable-background-networking", "--remote-debugging-port=0"];
const browser = spawn("chromium", [...options, `--user-data-dir=${profile}`, `http://127.0.0.1:${server.address().port}/`],
  { stdio: "ignore", timeout: TIME_LIMIT_MS });
browser.on("exit", () => {
  server.close();
  rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
});
