// Keeps the page current: fetches it again, and changes only what differs, so that the reader is not disturbed.
// Left alone are what is selected, open panels (data-kept), and what scripts have written (data-scripted).
(() => {
  const PATIENCE_MS = 10000;
  const button = document.getElementById("live");
  const notice = document.getElementById("connection");
  let paused = false;
  let lost = false;
  let heardAt = new Date();
  let timer;

  const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

  function isSelected(node) {
    const selection = getSelection();
    return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
  }

  function patch(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
      return;
    }
    if (old.matches("[data-scripted], [data-kept][open]") || old.isEqualNode(fresh)) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    patchChildren(old, fresh);
  }

  function patchChildren(old, fresh) {
    const spare = new Map();
    for (const child of old.childNodes) spare.set(keyOf(child), [...(spare.get(keyOf(child)) ?? []), child]);
    const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
    for (const child of [...spare.values()].flat()) if (!isSelected(child)) child.remove();
    // Moving an element would drop its focus and its selection, so the others are moved around it.
    const isHeld = (child) => child.contains(document.activeElement) || isSelected(child);
    let previous = null;
    for (const [kept, child] of pairs) {
      const node = kept ?? child;
      if (kept) patch(kept, child);
      const next = previous ? previous.nextSibling : old.firstChild;
      if (node !== next && !(kept && isHeld(kept))) old.insertBefore(node, next);
      previous = node;
    }
  }

  // Browsers hold the top of the screen still. What the reader is at matters more, unless they watch the page's top.
  function keepingPlace(change) {
    const selection = getSelection();
    const held = selection.isCollapsed ? document.activeElement : selection.getRangeAt(0);
    const { top } = held.getBoundingClientRect();
    const wanted = scrollY > 0 && top > 0 && top < innerHeight;
    change();
    if (wanted && held.isConnected !== false) scrollBy(0, held.getBoundingClientRect().top - top);
  }

  function show(problem) {
    lost = Boolean(problem);
    const time = heardAt.toISOString().slice(11, 19);
    const said = lost ? `${problem} This page shows what was known at ${time} UTC.` : "";
    if (notice.textContent !== said) notice.textContent = said;
    button.textContent = paused ? "Paused" : lost ? "Disconnected" : "Updating";
    button.dataset.state = button.textContent.toLowerCase();
    button.hidden = false;
  }

  async function update() {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.status === 401) return "You have been signed out. Reload to sign in again.";
    if (response.redirected) return location.replace(response.url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!page.getElementById("content")) throw new Error("The answer is not from the console.");
    // While the database is away, what it last said is worth more than a page about its absence.
    const problem = response.status >= 500 && page.getElementById("problem").textContent;
    if (problem && !document.getElementById("problem")) return `Updates have stopped. ${problem}`;
    if (paused) return;
    document.title = page.title;
    keepingPlace(() => patchChildren(document.body, page.body));
    document.dispatchEvent(new Event("updated"));
    heardAt = new Date();
  }

  function schedule(afterMs = 1000 * document.getElementById("footer").dataset.everyS) {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      if (paused || document.hidden) return;
      show(await update().catch(() => "The connection to the console is lost. Check that it is still running."));
      schedule(lost ? 1000 : undefined);
    }, afterMs);
  }

  button.addEventListener("click", () => {
    paused = !paused;
    show();
    schedule(0);
  });
  document.addEventListener("visibilitychange", () => schedule(0));
  document.addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key === "Escape") document.getElementById("switch")?.removeAttribute("open");
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey || !search || event.target === search) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
  document.addEventListener("click", (event) => {
    if (!event.target.closest("#switch")) document.getElementById("switch")?.removeAttribute("open");
  });
  show();
  schedule();
})();
