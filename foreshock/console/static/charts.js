// Draws each figure when it comes near the screen, and again when its data has changed.
// Plotly is large, so it is fetched after the page has been shown, and only if the page has a figure.
(() => {
  const address = document.currentScript.dataset.plotly;
  const config = { responsive: true, displayModeBar: false, doubleClick: "reset", showTips: false };
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const touch = matchMedia("(pointer: coarse)");
  const near = new Set();
  const watched = new Set();
  let drawn = new WeakMap();
  let library;
  let turn = Promise.resolve();

  const fetchLibrary = () =>
    new Promise((resolve, reject) => {
      const script = Object.assign(document.createElement("script"), { src: address, onload: resolve, onerror: reject });
      if (document.readyState === "complete") document.head.append(script);
      else addEventListener("load", () => setTimeout(() => document.head.append(script)));
    });

  async function draw(figure) {
    await (library ??= fetchLibrary()).catch((error) => {
      library = undefined;
      throw error;
    });
    const json = figure.firstElementChild.textContent;
    if (!figure.isConnected || drawn.get(figure) === json) return;
    drawn.set(figure, json);
    const { data, layout } = JSON.parse(json);
    const style = getComputedStyle(figure);
    const font = { family: style.fontFamily, color: style.color, size: 12 };
    const colours = { bgcolor: style.getPropertyValue("--card"), bordercolor: style.getPropertyValue("--quiet"), font };
    // The same uirevision keeps the reader's zoom. On a phone, a drag must scroll the page.
    const ours = { font, uirevision: "kept", dragmode: touch.matches ? false : "zoom" };
    layout.hoverlabel = { ...layout.hoverlabel, ...colours };
    if (layout.xaxis?.type === "date") layout.xaxis.nticks ??= Math.round(figure.clientWidth / 110) + 1;
    await Plotly.react(figure.lastElementChild, data, { ...ours, ...layout }, config);
    await new Promise((resume) => setTimeout(resume));
  }

  const queue = (figure) => (turn = turn.then(() => draw(figure)).catch(console.error));

  const observer = new IntersectionObserver(
    (changes) => {
      for (const { target, isIntersecting } of changes) {
        near[isIntersecting ? "add" : "delete"](target);
        if (isIntersecting) queue(target);
      }
    },
    { rootMargin: "400px" },
  );

  function refresh() {
    for (const figure of watched) {
      if (figure.isConnected) continue;
      observer.unobserve(figure);
      watched.delete(figure);
      near.delete(figure);
      window.Plotly?.purge(figure.lastElementChild);
    }
    for (const figure of document.querySelectorAll("figure")) {
      figure.lastElementChild.style.height = `${figure.dataset.height}px`;
      if (!watched.has(figure)) observer.observe(figure);
      watched.add(figure);
    }
    near.forEach(queue);
  }

  dark.addEventListener("change", () => {
    drawn = new WeakMap();
    refresh();
  });
  document.addEventListener("updated", refresh);
  refresh();
})();
