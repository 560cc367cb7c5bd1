"use strict";
{
  const data = JSON.parse(document.getElementById("data").textContent);
  const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  // Plotly reads tags, entities and %{...} in a label, so users' text is escaped once more.
  const plain = (text) => String(text).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
  const short = (text) => plain(text.length > 24 ? `${text.slice(0, 23)}…` : text);
  const byName = (rows) => [...new Set(rows.map((row) => row[1]))].map((n) => [n, rows.filter((row) => row[1] === n)]);
  const drawings = [];

  function plot(figure, traces, { x = {}, y = {}, ...layout } = {}) {
    const axis = { gridcolor: css("--line"), linecolor: css("--line"), zeroline: false, automargin: true };
    Plotly.react(figure.querySelector(".plot"), traces, {
      margin: { l: 8, r: 12, t: 10, b: 8 },
      paper_bgcolor: css("--card"),
      plot_bgcolor: css("--card"),
      font: { family: "system-ui, sans-serif", size: 11, color: css("--faint") },
      colorway: css("--series").split(/\s+/),
      showlegend: traces.length > 1,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hoverlabel: { bgcolor: css("--card"), bordercolor: css("--line"), font: { color: css("--text") } },
      xaxis: { ...axis, type: "date", showgrid: false, showline: true, ...x },
      yaxis: { ...axis, rangemode: "tozero", fixedrange: true, ...y },
      ...layout,
    }, { displayModeBar: false, responsive: true });
  }

  function values(figure, chart) {
    let chosen = chart.measures.length - 1;
    const draw = () => {
      buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
      const lines = byName(chart.rows);
      const bars = lines.length === 1 && (chart.kind === "counts" || chart.rows.length <= 60) && chart.rows.length > 1;
      plot(figure, lines.map(([name, rows]) => ({
        type: bars ? "bar" : "scatter",
        mode: rows.length <= 60 ? "lines+markers" : "lines",
        name: short(name || chart.measures[chosen]),
        x: rows.map((row) => row[0]),
        y: rows.map((row) => row[2 + chosen]),
        hovertemplate: "%{y:,}",
      })), { hovermode: "x unified" });
    };
    const buttons = chart.measures.map((measure, index) => {
      const button = document.createElement("button");
      button.textContent = measure;
      button.addEventListener("click", () => { chosen = index; draw(); });
      return button;
    });
    figure.querySelector(".measures").append(...buttons);
    return draw;
  }

  function sessions(figure, chart) {
    const instant = (text) => Date.parse(`${text.replace(" ", "T")}Z`);
    const lanes = [...new Set(chart.rows.map((row) => row[1]))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    figure.querySelector(".plot").style.height = `${Math.max(lanes.length > 2 ? 240 : 120, lanes.length * 22)}px`;
    return () => plot(figure, [{
      type: "bar",
      orientation: "h",
      width: 0.55,
      base: chart.rows.map((row) => row[0]),
      x: chart.rows.map((row) => instant(row[2]) - instant(row[0])),
      y: chart.rows.map((row) => lanes.indexOf(row[1])),
      marker: { line: { width: 1, color: css("--accent") }, opacity: 0.8 },
      hovertext: chart.rows.map((row) => `${plain(row[1])}<br>${row[0]} to ${row[2]}`),
      hoverinfo: "text",
    }], { y: { tickvals: [...lanes.keys()], ticktext: lanes.map(short), range: [lanes.length - 0.4, -0.6] } });
  }

  function cost(figure) {
    // Powers of ten, with a place for the runs that changed nothing.
    const place = (rows) => (rows ? 1 + Math.log10(rows) : 0);
    const last = Math.ceil(Math.max(1, ...data.runs.map((run) => place(run.rows_changed))));
    const ticks = [0, ...Array.from({ length: last }, (_, power) => 10 ** power)];
    const ticktext = ticks.map(new Intl.NumberFormat("en", { notation: "compact" }).format);
    const trace = (name, runs, colour) => ({
      type: "scatter",
      mode: "markers",
      name,
      x: runs.map((run) => place(run.rows_changed)),
      customdata: runs.map((run) => run.rows_changed),
      cliponaxis: false,
      y: runs.map((run) => run.seconds),
      text: runs.map((run) => run.started_at),
      marker: { size: 9, opacity: 0.75, color: css(colour) },
      hovertemplate: "%{text}<br>%{customdata:,} rows in %{y:.2f} s<extra></extra>",
    });
    const [good, bad] = [true, false].map((ok) => data.runs.filter((run) => run.ok === ok));
    return () => plot(figure, [trace("succeeded", good, "--accent"), trace("failed", bad, "--bad")].filter((t) => t.x.length), {
      x: { type: "linear", range: [-0.3, last + 0.3], tickvals: ticks.map(place), ticktext, title: { text: "rows changed" } },
      y: { title: { text: "seconds" } },
    });
  }

  for (const figure of document.querySelectorAll("figure")) {
    const chart = data.charts[figure.dataset.chart];
    drawings.push(!chart ? cost(figure) : chart.kind === "sessions" ? sessions(figure, chart) : values(figure, chart));
  }
  const drawAll = () => drawings.forEach((draw) => draw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  drawAll();
}
