// The server loses its uploads when it restarts, or after two minutes without a connection. The tab still
// has them, and gives them again. uploads.py marks each uploader with what the server knows of its file.

const keptFiles = (window.keptFiles ??= new Map()); // By the uploader's label.

// "held", "removed", or the session's token if it has never had a file there.
const statusOf = (label) => document.querySelector(`[data-uploader="${label}"]`)?.dataset.status;
const lostFiles = () => [...keptFiles].filter(([label, { isRemoved }]) => !isRemoved && statusOf(label) === outbox.token);

function resendFiles() {
  if (!keptFiles.size || !isAnswered(0)) return; // A run may yet rebuild the uploader.
  for (const [label, kept] of keptFiles) {
    if (["held", "removed"].includes(statusOf(label))) kept.isRemoved = statusOf(label) === "removed";
  }
  for (const [label, { file, token }] of lostFiles()) {
    const input = document.querySelector(`[data-testid=stFileUploaderDropzone][aria-label="${label}"] input:enabled`);
    if (!input || token === outbox.token) continue;
    const transfer = new DataTransfer();
    transfer.items.add(new File([file], file.name, { type: "application/x-resent" }));
    input.files = transfer.files;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

function keepFiles() {
  const remember = ({ target, dataTransfer }) => {
    const zone = target.closest?.("[data-testid=stFileUploaderDropzone]");
    const file = (dataTransfer ?? target).files?.[0];
    if (zone && file) keptFiles.set(zone.ariaLabel, { file, token: outbox.token });
  };
  for (const type of ["change", "drop"]) addEventListener(type, remember, true);
  setInterval(resendFiles, 200);
}
