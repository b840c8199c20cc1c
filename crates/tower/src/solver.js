// The browser's solver for cll-tower. It is also the script of its own workers.
(() => {
"use strict";

/** @typedef {{block: number[], high: number, low: number, start: number, end: number}} Job */
/** @typedef {(start: number, end: number) => number} Scan */
/** @typedef {{signal?: AbortSignal, workers?: number, onProgress?: (part: number) => void}} Options */

const NAME = "cll-puzzle";
const SOLUTION = "cll-solution";
const CHALLENGE = "cll-challenge";
const SLICE = 1 << 14;

// SHA-256's constants are the fractional bits of the roots of the first primes.
/** @type {number[]} */
const primes = [];
for (let n = 2; primes.length < 64; n++) if (primes.every((p) => n % p)) primes.push(n);
const K = Int32Array.from(primes, (p) => (Math.cbrt(p) % 1) * 2 ** 32);
const IV = Int32Array.from(primes.slice(0, 8), (p) => (Math.sqrt(p) % 1) * 2 ** 32);

/** @type {(x: number, n: number) => number} */
const rotate = (x, n) => (x >>> n) | (x << (32 - n));

/**
 * SHA-256's compression of the first 16 of the 64 words `w`.
 * @type {(state: Int32Array, w: Int32Array, out: Int32Array) => void}
 */
const compress = (state, w, out) => {
  let a = state[0], b = state[1], c = state[2], d = state[3];
  let e = state[4], f = state[5], g = state[6], h = state[7];
  for (let i = 0; i < 64; i++) {
    if (i > 15) {
      const x = w[i - 15], y = w[i - 2];
      w[i] = w[i - 16] + w[i - 7] + (rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)) +
        (rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10));
    }
    const t = (h + K[i] + w[i] + (g ^ (e & (f ^ g))) +
      (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25))) | 0;
    h = g; g = f; f = e; e = (d + t) | 0; d = c; c = b; b = a;
    a = (t + (c ^ ((b ^ c) & (c ^ d))) + (rotate(b, 2) ^ rotate(b, 13) ^ rotate(b, 22))) | 0;
  }
  out[0] = state[0] + a; out[1] = state[1] + b; out[2] = state[2] + c; out[3] = state[3] + d;
  out[4] = state[4] + e; out[5] = state[5] + f; out[6] = state[6] + g; out[7] = state[7] + h;
};

/**
 * Writes a WebAssembly function that tries four counters at once, and returns the first of four
 * where a digest ends in `low`. Whatever does not depend on the counter is computed here.
 * @type {(job: Job) => Scan}
 */
const compile = ({ block, low }) => {
  /** @typedef {number | number[]} Value A constant, or the code that leaves a vector. */
  /** @type {(n: number) => number[]} */
  const leb = (n) => [0, 7, 14, 21, 28].map((s) => ((n >> s) & 127) | (s < 28 ? 128 : 0));
  /** @type {(x: Value) => number[]} */
  const load = (x) => (typeof x === "number" ? [0x41, ...leb(x), 0xfd, 0x11] : x);
  /** @type {(code: number[], fold: (x: number, y: number) => number) => (...all: Value[]) => Value} */
  const operator = (code, fold) => (...all) =>
    all.sort((x, y) => +Array.isArray(x) - +Array.isArray(y)).reduce((x, y) =>
      typeof x === "number" && typeof y === "number" ? fold(x, y)
      : load(x).concat(load(y), 0xfd, code));
  const add = operator([0xae, 1], (x, y) => (x + y) | 0);
  const xor = operator([0x51], (x, y) => x ^ y);
  const and = operator([0x4e], (x, y) => x & y);
  /** @type {(x: Value, n: number) => Value} */
  const right = (x, n) => (typeof x === "number" ? x >>> n : x.concat(0x41, n, 0xfd, 0xad, 1));
  /** @type {(x: Value, ...counts: number[]) => Value} */
  const sigma = (x, ...counts) => xor(...counts.map((n) =>
    typeof x === "number" ? rotate(x, n)
    : xor(right(x, n), x.concat(0x41, 32 - n, 0xfd, 0xab, 1))));
  /** @type {number[]} */
  const code = [];
  let locals = 2;
  /** @type {(x: Value) => Value} */
  const keep = (x) => {
    if (typeof x === "number") return x;
    code.push(...x, 0x21, ...leb(locals));
    return [0x20, ...leb(locals++)];
  };

  /** @type {Value[]} */
  const w = [...block];
  const lanes = [0xfd, 0x0c, ...[0, 1, 2, 3].flatMap((n) => [n, 0, 0, 0])];
  w[12] = keep(add([0x20, 0, 0xfd, 0x11], lanes));
  let [a, b, c, d, e, f, g, h] = /** @type {Value[]} */ ([...IV]);
  // The last word of the digest is known three rounds early.
  for (let i = 0; i < 61; i++) {
    const x = w[i - 15], y = w[i - 2];
    w[i] ??= keep(add(w[i - 16], w[i - 7], xor(sigma(x, 7, 18), right(x, 3)),
      xor(sigma(y, 17, 19), right(y, 10))));
    const t = keep(add(h, K[i], w[i], xor(g, and(e, xor(f, g))), sigma(e, 6, 11, 25)));
    const next = keep(add(t, xor(b, and(xor(a, b), xor(b, c))), sigma(a, 2, 13, 22)));
    [a, b, c, d, e, f, g, h] = [next, a, b, c, keep(add(d, t)), e, f, g];
  }
  // block; loop; leave if any lane matches; start += 4; repeat while start < end; return start
  const body = [1, ...leb(locals), 0x7b, 2, 0x40, 3, 0x40].concat(code, load(e),
    load((low - IV[7]) | 0), [0xfd, 0x37, 0xfd, 0x53, 0x0d, 1, 0x20, 0, 0x41, 4, 0x6a, 0x22, 0,
      0x20, 1, 0x49, 0x0d, 0, 0x0b, 0x0b, 0x20, 0, 0x0b]);
  // The header; the type (i32, i32) -> i32; one function, exported as "s"; its code.
  const bytes = [0, 97, 115, 109, 1, 0, 0, 0, 1, 7, 1, 0x60, 2, 0x7f, 0x7f, 1, 0x7f, 3, 2, 1, 0,
    7, 5, 1, 1, 115, 0, 0, 10, ...leb(body.length + 6), 1, ...leb(body.length)].concat(body);
  const { s } = new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from(bytes))).exports;
  return (start, end) => /** @type {Function} */ (s)(start, end) >>> 0;
};

/**
 * Yields how many more counters it has tried, and returns the right one or -1.
 * @param {Job} job
 */
function* search(job) {
  const w = new Int32Array(64), digest = new Int32Array(8);
  w.set(job.block);
  /** @type {Scan} */
  let skip = (start) => start;
  try {
    skip = compile(job);
  } catch {
    // Without WebAssembly or its vectors, every counter is hashed in JavaScript.
  }
  /** @type {Scan} */
  const scan = (start, end) => {
    for (let n = start; n < end; n++) {
      if (n % 4 === 0) n = skip(n, end);
      w[12] = n;
      compress(IV, w, digest);
      if (digest[7] === job.low && digest[6] === job.high) return n;
    }
    return -1;
  };
  for (let start = job.start; start < job.end; start += SLICE) {
    const found = scan(start, Math.min(start + SLICE, job.end));
    if (found >= 0) return found;
    yield SLICE;
  }
  return -1;
}

const page = globalThis.document;
if (!page && "name" in globalThis && self.name === NAME) {
  onmessage = ({ data }) => {
    for (let steps = search(data), step; !step?.done; ) postMessage((step = steps.next()));
  };
  return;
}

const script = /** @type {HTMLScriptElement | undefined} */ (page?.currentScript);
const nativeFetch = globalThis.fetch;
/** @type {string | undefined} */
let workerUrl;

/**
 * Runs a job in a worker, or on this thread in slices where there can be no worker.
 * @type {(job: Job, signal: AbortSignal, tried: (count: number) => void) => Promise<number>}
 */
const run = (job, signal, tried) =>
  new Promise((resolve, reject) => {
    const createScriptURL = () => script?.src;
    if (!createScriptURL()) return reject();
    workerUrl ??= /** @type {any} */ (globalThis).trustedTypes
      ?.createPolicy(NAME, { createScriptURL }).createScriptURL("") ?? createScriptURL();
    const worker = new Worker(/** @type {string} */ (workerUrl), { name: NAME });
    signal.addEventListener("abort", () => worker.terminate());
    worker.onerror = reject;
    worker.onmessage = ({ data }) => (data.done ? resolve : tried)(data.value);
    worker.postMessage(job);
  }).catch(async () => {
    for (const steps = search(job); !signal.aborted; ) {
      const { done, value } = steps.next();
      if (done) return value;
      tried(value);
      await new Promise((resume) => setTimeout(resume));
    }
  });

/** @type {(text: string) => number[]} */
const bytesOf = (text) => Array.from(text, (c) => c.charCodeAt(0));
/** @type {(bytes: number[], at: number) => number} */
const word = (bytes, at) => bytes.slice(at, at + 4).reduce((x, y) => (x << 8) | y);

/**
 * Solves the text of a challenge, and returns the text of its solution.
 * @type {(challenge: string, options?: Options) => Promise<string>}
 */
const solve = async (challenge, { signal, workers, onProgress } = {}) => {
  const [puzzle, binding] = challenge.split(".").map((text) =>
    bytesOf(atob(text.replace(/-/g, "+").replace(/_/g, "/"))));
  if (puzzle.length !== 57 || binding?.length !== 32 || word(puzzle, 0) !== 0x01010200) {
    throw new Error("the challenge is not a partial preimage of version 1");
  }
  const range = word(puzzle, 8) >>> 0;
  if (word(puzzle, 4) || range > 2 ** 31) throw new Error("the puzzle is too hard");

  const message = [...bytesOf("cll-puzzles\x01\x02"), ...puzzle.slice(2, 12), ...binding,
    ...puzzle.slice(33, 49), 128, ...Array(54).fill(0), 2, 56];
  const seed = IV.slice(), w = new Int32Array(64);
  for (const offset of [0, 64]) {
    for (let i = 0; i < 16; i++) w[i] = word(message, offset + 4 * i);
    compress(seed, w, seed);
  }
  const block = [...seed, 0, 0, 0, 0, 0, 1 << 31, 0, 416];
  const [high, low] = [word(puzzle, 49), word(puzzle, 53)];

  // A worker takes about as long to start as 2^19 tries.
  const cores = Math.min(globalThis.navigator?.hardwareConcurrency || 1, 8);
  const share = SLICE * Math.ceil(range / SLICE / (workers || Math.min(cores, range >>> 19) || 1));
  const stop = new AbortController();
  signal?.throwIfAborted();
  let done = 0, running = 0;
  /** @type {number} */
  const counter = await new Promise((resolve, reject) => {
    signal?.addEventListener("abort", () => reject(signal.reason), { signal: stop.signal });
    for (let start = 0; start < range; start += share, running++) {
      const job = { block, high, low, start, end: Math.min(start + share, range) };
      run(job, stop.signal, (count) => onProgress?.(Math.min((done += count) / range, 1)))
        .then((found) => (found >= 0 || !--running) && resolve(found), reject);
    }
    if (!running) resolve(-1);
  }).finally(() => stop.abort());
  if (counter < 0) throw new Error("the puzzle has no solution");

  const answer = [24, 16, 8, 0].map((shift) => (counter >>> shift) & 255);
  return btoa(String.fromCharCode(1, 2, ...puzzle.slice(2, 49), 0, 0, 0, 0, ...answer))
    .replace(/\+/g, "-").replace(/\//g, "_").replace(/=/g, "");
};

/**
 * `fetch`, which solves up to four challenges and repeats the request.
 * @type {(input: RequestInfo | URL, init?: RequestInit & Options) => Promise<Response>}
 */
const solvingFetch = async (input, init) => {
  const request = new Request(input, init);
  for (let solved = 0; ; solved++) {
    const response = await nativeFetch(request.clone());
    const challenge = response.headers.has("cll-refusal") && response.headers.get(CHALLENGE);
    // Behind a redirect, the request itself has taken effect.
    const tookEffect = response.redirected && request.method !== "GET";
    if (!challenge || tookEffect || solved === 4) return response;
    request.headers.set(SOLUTION, await solve(challenge, { ...init, signal: request.signal }));
  }
};

Object.assign(globalThis, { cllPuzzle: { fetch: solvingFetch, solve } });
if (!page) return;

/** @type {WeakSet<Element>} */
const busy = new WeakSet();

/**
 * Shows a task's progress at the end of `parent`, with a button that cancels it.
 * @type {(parent: HTMLElement, task: (options: Options) => Promise<void>) => Promise<void>}
 */
const show = async (parent, task) => {
  const text = { cllWorking: "Checking your browser…", cllCancel: "Cancel",
    cllCancelled: "Cancelled.", cllFailed: "The check failed. Please try again.",
    ...parent.dataset };
  parent.querySelector("." + NAME)?.remove();
  const box = parent.appendChild(page.createElement("div"));
  const status = page.createElement("span"), bar = page.createElement("progress");
  const button = page.createElement("button"), cancel = new AbortController();
  const focused = page.activeElement;
  box.className = NAME;
  box.append(status, " ", bar, " ", button);
  status.setAttribute("role", "status");
  bar.setAttribute("aria-label", text.cllWorking);
  Object.assign(button, { type: "button", textContent: text.cllCancel });
  button.onclick = () => cancel.abort();
  // A screen reader announces only a change to a region that is already in the page.
  setTimeout(() => (status.textContent ||= text.cllWorking));
  busy.add(parent);
  try {
    await task({ signal: cancel.signal, onProgress: (part) => (bar.value = part) });
    box.remove();
  } catch (error) {
    if (!cancel.signal.aborted) console.error(NAME, error);
    else if (focused instanceof HTMLElement) focused.focus();
    status.textContent = cancel.signal.aborted ? text.cllCancelled : text.cllFailed;
    bar.remove();
    button.remove();
  }
  busy.delete(parent);
};

/** @type {(url: URL, solution: string) => string} */
const withSolution = (url, solution) => {
  const others = url.search.slice(1).split("&").filter((it) => it && !it.startsWith(SOLUTION + "="));
  url.search = [...others, `${SOLUTION}=${solution}`].join("&");
  return url.href;
};

let resubmitting = false;
// On the window, so that the page's own handlers can stop the submission first.
addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (resubmitting || event.defaultPrevented) return;
  if (!(form instanceof HTMLFormElement) || !form.hasAttribute("data-" + NAME)) return;
  /** @type {(name: string) => string} */
  const setting = (name) => submitter?.getAttribute("form" + name) ?? form.getAttribute(name) ?? "";
  if (/^dialog$/i.test(setting("method"))) return;
  event.preventDefault();
  if (busy.has(form)) return;
  show(form, async (options) => {
    const method = /^post$/i.test(setting("method")) ? "POST" : "GET";
    const url = new URL(setting("action") || location.href, page.baseURI);
    const { headers } = await nativeFetch(url,
      { method, headers: { [CHALLENGE]: "?" }, redirect: "manual", signal: options.signal });
    const challenge = headers.get(CHALLENGE);
    const value = challenge ? await solve(challenge, options) : "";
    // The layer looks only at the start of a body, and only if that is URL-encoded.
    const field = Object.assign(page.createElement("input"), { type: "hidden", name: SOLUTION, value });
    const [owner, name] = submitter?.hasAttribute("formaction") ? [submitter, "formaction"] : [form, "action"];
    const action = owner.getAttribute(name) ?? "";
    if (value && method === "POST" && /^(multipart|text)\//i.test(setting("enctype"))) {
      owner.setAttribute(name, withSolution(url, value));
    } else if (value) form.prepend(field);
    resubmitting = true;
    try {
      form.requestSubmit(submitter?.isConnected ? submitter : null);
    } finally {
      resubmitting = false;
      field.remove();
      owner.setAttribute(name, action);
    }
  });
});

// The layer's own page, which stands in for a protected one.
const challenge = script?.dataset.cllChallenge;
if (challenge) {
  show(page.body, async (options) =>
    location.replace(withSolution(new URL(location.href), await solve(challenge, options))));
}
})();
