// The browser's solver against the samples of cll-puzzles. `node --test` runs it.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import vm from "node:vm";

const source = readFileSync(new URL("../src/solver.js", import.meta.url), "utf8");
const sample = (name) =>
  readFileSync(new URL(`../../puzzles/tests/samples/v1/issued-${name}.bin`, import.meta.url));
const sha256 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
const u64 = (number) => Buffer.from(number.toString(16).padStart(16, "0"), "hex");
const binding = sha256("cll-puzzles\x01\x01", u64(9), "a request");
const challenge = (puzzle) => `${puzzle.toString("base64url")}.${binding.toString("base64url")}`;

/** The solver in a context of its own, and how many WebAssembly modules it has started. */
function load(wasm) {
  const globals = { atob, btoa, setTimeout, AbortController, instances: 0 };
  const context = vm.createContext(globals, { codeGeneration: { strings: false, wasm } });
  vm.runInContext(`WebAssembly.Instance = class extends WebAssembly.Instance {
    constructor(module) { super(module); instances++; } };`, context);
  vm.runInContext(source, context);
  return context;
}

/** The sample puzzle with another range and another hidden counter, hashed by Node. */
function puzzleHiding(counter, range) {
  const puzzle = sample("partial-preimage-puzzle");
  u64(range).copy(puzzle, 4);
  const seed = sha256("cll-puzzles\x01\x02", puzzle.subarray(2, 12), binding, puzzle.subarray(33, 49));
  sha256(seed, Buffer.alloc(12), u64(counter)).copy(puzzle, 49, 24);
  return puzzle;
}

test("the script is under 15 KB", () => assert.ok(Buffer.byteLength(source) < 15_000));

for (const wasm of [true, false]) {
  test(`the library's sample is solved byte for byte, with WebAssembly: ${wasm}`, async () => {
    const context = load(wasm);
    const solution = await context.cllPuzzle.solve(challenge(sample("partial-preimage-puzzle")));
    assert.equal(solution, sample("partial-preimage-solution").toString("base64url"));
    assert.equal(context.instances > 0, wasm);
  });

  test(`every lane and every edge of a slice or a share is tried, with WebAssembly: ${wasm}`, async () => {
    const { solve } = load(wasm).cllPuzzle;
    for (const counter of [0, 1, 2, 3, 4, 16_383, 16_384, 32_767, 32_768, 40_000]) {
      const solution = await solve(challenge(puzzleHiding(counter, 40_001)), { workers: 2 });
      assert.deepEqual(Buffer.from(solution, "base64url").subarray(49), u64(counter));
    }
  });
}

test("a bad challenge fails with its cause", async () => {
  const { solve } = load(true).cllPuzzle;
  await assert.rejects(solve(challenge(sample("gpuz-puzzle"))), /not a partial preimage/);
  await assert.rejects(solve("AAAA"), /not a partial preimage/);
  await assert.rejects(solve(challenge(puzzleHiding(1, 2 ** 31 + 1))), /too hard/);
  await assert.rejects(solve(challenge(puzzleHiding(1, 2 ** 32))), /too hard/);
  await assert.rejects(solve(challenge(puzzleHiding(99, 8))), /no solution/);
  await assert.rejects(solve(challenge(puzzleHiding(99, 0))), /no solution/);
});

test("progress rises until the search is cancelled", async () => {
  const [cancel, parts] = [new AbortController(), []];
  const onProgress = (part) => parts.push(part) === 3 && cancel.abort();
  const hard = challenge(puzzleHiding(2 ** 30 - 1, 2 ** 30));
  await assert.rejects(load(true).cllPuzzle.solve(hard, { signal: cancel.signal, onProgress }), /abort/);
  assert.deepEqual(parts, [1, 2, 3].map((slices) => slices / 2 ** 16));
});
