// The form works without this script.
const form = document.querySelector("form");
const { proof, document: file } = form.elements;

document.getElementById("address").textContent = location.origin;

file.addEventListener("change", () => {
  const tooLarge = file.files[0]?.size > Number(file.dataset.limit);
  file.setCustomValidity(tooLarge ? "This file is larger than the server takes." : "");
  file.reportValidity();
});

// A running solver replaces the proof every second, and browsers will not send a changed file.
proof.addEventListener("change", async () => {
  const [chosen] = proof.files;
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
