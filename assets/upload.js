// Refuses an upload that is too large before the browser reads it: the server could only cut it off.
for (const kind of ["drop", "change"]) {
  document.addEventListener(
    kind,
    (event) => {
      const zone = event.target.closest?.("[data-most-bytes]");
      if (!zone) return;
      const files = [...(event.dataTransfer ?? event.target).files];
      const refused = files.reduce((sum, file) => sum + file.size, 0) > Number(zone.dataset.mostBytes);
      window.dash_clientside.set_props("upload-refused", {
        children: refused ? zone.dataset.refusal : null,
        className: refused ? "refusal" : "",
      });
      if (refused) {
        event.preventDefault();
        event.stopPropagation();
        if (kind === "change") event.target.value = "";
      }
    },
    true,
  );
}
