// The form works without this script. With it, a refused upload leaves the chosen files in place.
const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const button = /** @type {HTMLButtonElement} */ (form.querySelector("button"));
const error = /** @type {HTMLElement} */ (document.getElementById("error"));
const address = /** @type {HTMLElement} */ (document.getElementById("address"));
const proof = /** @type {HTMLInputElement} */ (form.elements.namedItem("proof"));
const file = /** @type {HTMLInputElement} */ (form.elements.namedItem("document"));

const USE_THE_PROGRAM = "If the deadline is near, start osrtlp now, as described below.";

address.textContent = new URL(".", form.action).href;

file.addEventListener("change", () => {
  const tooLarge = (file.files?.[0]?.size ?? 0) > Number(file.dataset.limit);
  file.setCustomValidity(tooLarge ? "This file is larger than the server takes." : "");
  file.reportValidity();
});

// A running solver replaces the proof every second, and browsers will not send a changed file.
proof.addEventListener("change", async () => {
  const chosen = proof.files?.[0];
  proof.setCustomValidity("");
  if (!chosen) return;
  try {
    const copy = new DataTransfer();
    copy.items.add(new File([await chosen.arrayBuffer()], chosen.name));
    proof.files = copy.files;
  } catch {
    proof.setCustomValidity("The proof changed while it was read. Choose it again.");
    proof.reportValidity();
  }
});

/**
 * Explains an answer that came from a proxy in front of the server.
 * @param {number} status
 * @returns {string}
 */
function explain(status) {
  if (status === 413) {
    return "A proxy in front of the server refuses a file of this size. Tell your instructor.";
  }
  if ([502, 503, 504].includes(status)) return `The server is down (HTTP ${status}).`;
  return `Something other than the server answered (HTTP ${status}), such as a sign-in page.`;
}

/**
 * Shows the receipt, or returns the reason why there is none.
 * @returns {Promise<string>}
 */
async function send() {
  const request = { method: "POST", body: new FormData(form), headers: { Accept: "text/html" } };
  const response = await fetch(form.action, request);
  const answer = new DOMParser().parseFromString(await response.text(), "text/html");
  const receipt = answer.getElementById("receipt")?.closest("main");
  if (receipt) {
    document.querySelector("main")?.replaceWith(receipt);
    scrollTo(0, 0);
    return "";
  }
  return answer.getElementById("error")?.textContent || `${explain(response.status)} ${USE_THE_PROGRAM}`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const label = button.textContent;
  [error.textContent, button.textContent, button.disabled] = ["", "Sending…", true];
  const unreachable = "The server cannot be reached, or the file has changed since you chose it.";
  const reason = await send().catch(() => `${unreachable} ${USE_THE_PROGRAM}`);
  [error.textContent, button.textContent, button.disabled] = [`Not handed in. ${reason}`, label, false];
});
