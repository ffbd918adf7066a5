// The browser's half of components/keep.py.
(function (glassgraph) {
  const PNG_SCALE = 3;
  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  let saved = null;

  // The clipboard is closed to a page on plain http and in some frames. The text is then shown instead.
  async function copy(text, what) {
    const status = document.getElementById("keep-status");
    try {
      await navigator.clipboard.writeText(text);
      status.textContent = `Copied the ${what}.`;
    } catch {
      status.textContent = text;
      getSelection().selectAllChildren(status);
    }
  }

  async function rasterise(svg) {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(svg) });
    await image.decode();
    const canvas = new OffscreenCanvas(image.width * PNG_SCALE, image.height * PNG_SCALE);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    URL.revokeObjectURL(image.src);
    return canvas.convertToBlob();
  }

  async function save({ name, type, text, sent }) {
    if (sent === saved) return;
    saved = sent;
    // Without a byte-order mark, a spreadsheet reads "Zoë" in a legacy encoding.
    const file = new Blob([type === "text/csv" ? "\ufeff" : "", text], { type });
    const href = URL.createObjectURL(name.endsWith(".png") ? await rasterise(file) : file);
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  Object.assign((glassgraph.actions ??= {}), {
    export() {
      setProps("kept", { children: null });
      setProps("keep", { opened: true });
    },
    keep({ dataset: { form } }) {
      document.getElementById("keep-status").textContent = "";
      if (form === "link") copy(location.href, "link");
      else setProps("keep-asked", { data: { view: glassgraph.view(), form, sent: Date.now() } });
    },
    copyCode: () => copy(document.getElementById("keep-code").textContent, "code"),
  });
  Object.assign(((window.dash_clientside ??= {}).glassgraph ??= {}), { save });
})((window.glassgraph ??= {}));
