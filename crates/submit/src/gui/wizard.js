// All state is in the program, so the page may be closed and opened again.

/**
 * @typedef {{ tone: string, text: string }} Remark
 * @typedef {{ id: string, title: string, detail: string, action: string }} Saved
 * @typedef {object} Work
 * @property {boolean} running
 * @property {boolean} handed_in
 * @property {string} headline
 * @property {Remark} badge
 * @property {Remark[]} remarks
 * @property {number} credit_seconds
 * @property {number | null} link_done
 * @property {[string, string][]} facts
 * @typedef {object} Status
 * @property {"puzzle" | "document" | "work" | "ended"} step
 * @property {{ assignment: string, puzzle: string }} [puzzle]
 * @property {string} [due]
 * @property {string} [issuer]
 * @property {{ author: string, url: string, token: string }} [form]
 * @property {string | null} [chosen]
 * @property {{ text: string, keep: string, replace: string } | null} [question]
 * @property {Saved[]} [saved]
 * @property {Work | null} [work]
 */

const POLL_MS = 500;
const ENDED =
  "osrtlp has ended, so nothing is being solved or uploaded. Start it again to go on with your saved work.";

/** @param {string} id */
const $ = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const input = (id) => /** @type {HTMLInputElement} */ ($(id));

/** @type {Status} */
let status = { step: "ended" };
// Answers may overtake each other, and only the last request's is shown.
let requests = 0;
let isCopying = false;

/**
 * @param {string} path
 * @param {unknown} [body] A file, or a value to send as JSON. Without it, the request is a GET.
 * @returns {Promise<Response>}
 */
async function request(path, body) {
  const isFile = body instanceof File;
  const response = await fetch(`/api/${path}`, {
    method: body === undefined ? "GET" : "POST",
    headers: {
      Authorization: `Bearer ${location.hash.slice(1)}`,
      "Content-Type": isFile ? "application/octet-stream" : "application/json",
    },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error(isFile ? "The file cannot be read. Choose it again." : ENDED);
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: "That is not the right kind of file." }));
  throw new Error(answer.error);
}

/**
 * @param {string} path
 * @param {unknown} [body]
 */
async function call(path, body) {
  const number = ++requests;
  const answer = await (await request(path, body)).json();
  if (number === requests) status = answer;
}

/** @param {unknown} error */
function complain(error) {
  $("error").textContent = error instanceof Error ? error.message : String(error);
  $("error").scrollIntoView({ block: "nearest" });
}

/**
 * @param {HTMLElement} target
 * @param {string} type
 * @param {() => Promise<unknown>} action
 */
function on(target, type, action) {
  let isBusy = false;
  target.addEventListener(type, async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    $("error").textContent = "";
    await action().catch(complain);
    isBusy = false;
    render();
  });
}

/**
 * @param {string} tag
 * @param {(string | Node)[]} children
 * @param {string} [className]
 * @returns {HTMLElement}
 */
function element(tag, children, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * Runs `update` only when `data` has changed. Replacing equal content would undo a selection or
 * what is being typed, and make a screen reader repeat it.
 * @param {string} id
 * @param {unknown} data
 * @param {() => void} update
 */
function whenChanged(id, data, update) {
  const text = JSON.stringify(data);
  if (shown.get(id) !== text) update();
  shown.set(id, text);
}
/** @type {Map<string, string>} */
const shown = new Map();

/**
 * @param {string} id
 * @param {string} text
 */
function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** @param {Record<string, unknown>} conditions Whether to show the element of each id. */
function show(conditions) {
  for (const [id, condition] of Object.entries(conditions)) $(id).hidden = !condition;
}

/** @param {number} seconds */
function clock(seconds) {
  /** @param {number} value */
  const two = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60)}:${two(seconds)}`;
}

function render() {
  const { step, puzzle, form, question, saved = [], work } = status;
  const isChoosing = step === "document" && !question;
  show({
    "puzzle-step": step === "puzzle",
    "same-puzzle": puzzle,
    "document-step": isChoosing,
    "same-document": work,
    "saved-work": isChoosing && saved.length,
    question,
    work: work && (step === "work" || work.running),
    delivery: step === "work" && (work?.running || !work?.handed_in),
    footer: step !== "ended",
  });
  const current = { puzzle: 0, document: 1, work: work?.handed_in ? 3 : 2, ended: -1 }[step];
  document.querySelectorAll(".steps li").forEach((item, index) => {
    item.ariaCurrent = index === current ? "step" : null;
  });
  if (!puzzle || !form) return;

  write("title", puzzle.assignment);
  write("subtitle", `Due ${status.due}`);
  write("issuer", status.issuer ?? "");
  const chosen = status.chosen ? `Chosen: ${status.chosen}` : "Nothing is chosen yet.";
  write("chosen", isCopying ? "Copying…" : chosen);
  input("start").disabled = isCopying || !status.chosen;
  whenChanged("author", [puzzle.puzzle, form.author], () => (input("author").value = form.author));
  whenChanged("choices", [puzzle.puzzle, form.url, form.token], () => {
    input("first-url").value = input("url").value = form.url;
    input("first-token").value = input("token").value = form.token;
  });
  const typed = input("first-url").value.trim();
  write("uploading", typed ? `Will upload to ${typed}` : "Not uploading");
  whenChanged("saved", saved, () => $("saved").replaceChildren(...saved.map(savedItem)));
  write("question-text", question?.text ?? "");
  write("keep", question?.keep ?? "");
  write("replace", question?.replace ?? "");
  if (work) renderWork(work);
}

/** @param {Saved} work */
function savedItem({ id, title, detail, action }) {
  const button = element("button", [action], "quiet");
  on(button, "click", () => call("open", id));
  return element("li", [element("div", [title, element("small", [detail])]), button]);
}

/** @param {Work} work */
function renderWork({ running, handed_in: handedIn, remarks, facts, badge, ...work }) {
  write("state", work.headline);
  write("verdict", badge.text);
  $("verdict").className = `badge ${badge.tone}`;
  write("credit", clock(work.credit_seconds));
  /** @type {HTMLProgressElement} */ ($("link-done")).value = work.link_done ?? 0;
  whenChanged("remarks", remarks, () => {
    $("remarks").replaceChildren(...remarks.map(({ tone, text }) => element("p", [text], `notice ${tone}`)));
  });
  whenChanged("facts", facts, () => {
    $("facts").replaceChildren(...facts.flatMap(([label, text]) => [element("dt", [label]), element("dd", [text])]));
  });
  show({
    earning: !handedIn,
    link: work.link_done !== null,
    stop: running,
    resume: !running && !handedIn,
    again: !running && handedIn,
    "save-receipt": handedIn,
    "other-document": status.step === "work",
  });
}

/**
 * Sends the chosen files to the program, which packs a folder or several files into one archive.
 * @param {HTMLInputElement} picker
 */
async function choose(picker) {
  const files = [...(picker.files ?? [])];
  if (!files.length) return;
  isCopying = true;
  render();
  try {
    const folder = files[0].webkitRelativePath.split("/")[0];
    if (files.length === 1 && !folder) {
      return await call(`document?name=${encodeURIComponent(files[0].name)}`, files[0]);
    }
    for (const [index, file] of files.entries()) {
      const name = encodeURIComponent(file.webkitRelativePath || file.name);
      await call(`part?name=${name}&more=${index > 0}`, file);
    }
    const stem = folder || files[0].name.replace(/\.[^.]*$/, "");
    await call(`pack?name=${encodeURIComponent(`${stem}.zip`)}`, null);
  } finally {
    // Emptied, so that choosing a corrected file of the same name is a change too.
    [isCopying, picker.value] = [false, ""];
  }
}

/** @param {string} kind */
async function save(kind) {
  const response = await request(`file/${kind}`);
  const name = response.headers.get("Content-Disposition")?.split("UTF-8''")[1] ?? kind;
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: decodeURIComponent(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

on($("puzzle"), "change", async () => {
  const file = input("puzzle").files?.[0];
  if (file) await call("puzzle", file).finally(() => (input("puzzle").value = ""));
});
on($("document"), "change", () => choose(input("document")));
on($("folder"), "change", () => choose(input("folder")));
on($("choices"), "submit", async () => {
  const author = input("author").value;
  await call("destination", { url: input("first-url").value, token: input("first-token").value });
  await call("start", { author });
});
on($("destination"), "submit", () => call("destination", { url: input("url").value, token: input("token").value }));
on($("keep"), "click", () => call("answer", true));
on($("replace"), "click", () => call("answer", false));
on($("resume"), "click", () => call("resume", null));
on($("send-again"), "click", () => call("resume", null));
on($("stop"), "click", () => call("stop", null));
on($("other-puzzle"), "click", () => call("step", "puzzle"));
on($("same-puzzle"), "click", () => call("step", "document"));
on($("other-document"), "click", () => call("step", "document"));
on($("same-document"), "click", () => call("step", "work"));
on($("quit"), "click", async () => {
  const warning = "The solver is running. If you quit, it earns no credit and uploads nothing.";
  if (!status.work?.running || confirm(warning)) await call("quit", null);
});
for (const kind of ["receipt", "proof", "frozen"]) on($(`save-${kind}`), "click", () => save(kind));
$("first-url").addEventListener("input", render);

// A failure hides everything that it might have made untrue. The next answer brings it back.
async function poll() {
  try {
    const hadEnded = status.step === "ended";
    await call("status");
    if (hadEnded) $("error").textContent = "";
  } catch (error) {
    if (status.step !== "ended" || !$("error").textContent) complain(error);
    status = { step: "ended" };
  }
  render();
  setTimeout(poll, POLL_MS);
}
addEventListener("hashchange", () => location.reload());
poll();
