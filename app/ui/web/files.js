// The server loses its uploads when it restarts, or after two minutes without a connection. The tab still
// has them, and gives them again. uploads.py marks each uploader with what the server knows of its file.

function keepFiles() {
  const files = new Map(); // By the uploader's label.
  const remember = ({ target, dataTransfer }) => {
    const zone = target.closest?.("[data-testid=stFileUploaderDropzone]");
    const file = (dataTransfer ?? target).files?.[0];
    if (zone && file) files.set(zone.ariaLabel, { file, token: outbox.token, isWanted: true });
  };
  for (const type of ["change", "drop"]) addEventListener(type, remember, true);

  new MutationObserver(() => {
    for (const [label, kept] of files) {
      const status = document.querySelector(`[data-uploader="${label}"]:not([data-stale=true] *)`)?.dataset.status;
      const input = document.querySelector(`[data-testid=stFileUploaderDropzone][aria-label="${label}"] input:enabled`);
      if (status === "held" || status === "removed") Object.assign(kept, { token: outbox.token, isWanted: status === "held" });
      if (status !== outbox.token || status === kept.token || !kept.isWanted || !input) continue;
      const transfer = new DataTransfer();
      transfer.items.add(new File([kept.file], kept.file.name, { type: "application/x-resent" }));
      input.files = transfer.files;
      input.dispatchEvent(new Event("change", { bubbles: true }));
    }
  }).observe(document.body, { childList: true, subtree: true, attributeFilter: ["data-stale", "data-status"] });
}
