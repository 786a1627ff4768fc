// One figure at a time, so that the findings can be read while the rest is drawn.
(async () => {
  const style = getComputedStyle(document.body);
  const font = { family: style.fontFamily, color: style.color, size: 12 };
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  for (const element of document.querySelectorAll("figure")) {
    const { data, layout } = JSON.parse(element.querySelector("script").textContent);
    await Plotly.newPlot(element, data, { font, modebar: { bgcolor: "transparent", color: "#a3abb7" }, ...layout }, config);
    await new Promise((resume) => setTimeout(resume));
  }
})();
