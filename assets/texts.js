// Gives a sentence or a question's documents the colours of one pane. They are read off the pane itself, so
// its legend holds for them, and so do the layer, the top and the difference that it shows.
(function (glassgraph) {
  const setProps = (id, props) => window.dash_clientside.set_props(id, props);
  const observer = new MutationObserver(shade);
  let chosen = 0;
  let revealed = null;

  const strongest = (items) => items.reduce((best, item) => (!best || item.data("strength") > best.data("strength") ? item : best), null);

  function mark(element, item, words = "") {
    const score = item?.data("score") ?? null;
    const lit = score !== null && !item.data("faint");
    element.dataset.score = score ?? "";
    element.title = score === null ? "" : `${words}${glassgraph.number(score)}`;
    element.classList.toggle("lit", lit);
    element.style.setProperty("--shade", lit ? item.data("colour") : null);
    element.style.setProperty("--strength", lit ? item.data("strength") : 0);
    return lit ? item.data("strength") : 0;
  }

  function offer(toggles, panes) {
    const titles = panes.length > 1 ? panes.map(({ content }) => content.title) : [];
    // The buttons stay while their words do, and with them the keyboard's focus.
    if (String(titles) !== String([...toggles.children].map((button) => button.textContent))) {
      toggles.replaceChildren(...titles.map((title, at) => glassgraph.button(title, () => ((chosen = at), shade()), "toggle")));
    }
    [...toggles.children].forEach((button, at) => (button.ariaPressed = at === chosen));
  }

  function shade() {
    const root = document.querySelector("[data-text]");
    if (!root) return;
    const view = glassgraph.view();
    const [name, graph] = JSON.parse(root.dataset.text);
    // The panes are painted first, and may already show another text.
    if (name !== view.case || graph !== parseInt(view.index)) return;
    const panes = glassgraph.panes().filter(({ content }) => content.grouped);
    if (chosen >= panes.length) chosen = 0;
    offer(root.querySelector(".text-panes"), panes);
    const { cy, content } = panes[chosen] ?? {};
    const drawn = (id) => [...(cy?.$id(String(id)) ?? [])];

    for (const arc of root.querySelectorAll(".arc")) {
      const [head, dependent] = JSON.parse(arc.dataset.walk);
      mark(arc, strongest([...drawn(`${head}-${dependent}`), ...drawn(`${dependent}-${head}`)]));
    }
    const strengths = new Map();
    for (const words of root.querySelectorAll("[data-nodes]")) {
      const nodes = JSON.parse(words.dataset.nodes).flatMap(drawn);
      const byEdges = !content?.heat?.nodes && words.matches(".mention");
      const items = byEdges ? nodes.flatMap((node) => [...node.connectedEdges("[edge]")]) : nodes;
      const strength = mark(words, strongest(items), byEdges ? "Its strongest edge: " : "");
      strengths.set(words.parentElement, Math.max(strength, strengths.get(words.parentElement) ?? 0));
    }
    for (const item of root.querySelectorAll(".documents li")) item.style.order = -Math.round(1000 * (strengths.get(item) ?? 0));
    reveal(root);
  }

  // A long sentence scrolls to its argument, once for each choice.
  function reveal(root) {
    const word = root.querySelector('.token[aria-pressed="true"]');
    if (!word || revealed === root.dataset.text + word.dataset.index) return;
    revealed = root.dataset.text + word.dataset.index;
    const line = word.closest(".sentence");
    const [inner, outer] = [word, line].map((element) => element.getBoundingClientRect());
    if (inner.left < outer.left || inner.right > outer.right) line.scrollLeft += inner.left - outer.left - outer.width / 2;
  }

  function followTexts() {
    const changes = { childList: true, subtree: true, attributeFilter: ["data-text", "data-index", "data-walk", "data-nodes", "data-state"] };
    for (const id of ["panes", "above-panes", "beside-panes"]) observer.observe(document.getElementById(id), changes);
  }

  async function read(file, most) {
    if (file.size > most) throw new Error(`${file.name} is too large. Give up to ${most.toLocaleString("en")} characters at a time.`);
    try {
      return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    } catch {
      throw new Error(`${file.name} is not UTF-8 text. Save it as UTF-8.`);
    }
  }

  function chooseText(button) {
    const picker = Object.assign(document.createElement("input"), { type: "file" });
    picker.onchange = async () => {
      try {
        setProps("text-own", { value: await read(picker.files[0], Number(button.dataset.most)) });
        setProps("text-refused", { children: null });
      } catch (error) {
        setProps("text-refused", { children: error.message });
      }
    };
    picker.click();
  }

  function ownText(button) {
    setProps("text-format", { children: button.dataset.format });
    setProps("text-modal", { opened: true });
  }

  Object.assign((glassgraph.actions ??= {}), { chooseText, ownText });
  Object.assign(((window.dash_clientside ??= {}).glassgraph ??= {}), { followTexts });
})((window.glassgraph ??= {}));
