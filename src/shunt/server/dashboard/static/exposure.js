// A rating bar is exposed once it has been wholly visible, on a focused foreground page, for 3 unbroken seconds.

const NEEDED_MS = 3000;
const TICK_MS = 100;
const ASLEEP_MS = 1000; // a longer gap between ticks means that the page was frozen or the machine slept
const WHOLLY = 0.999; // a bar wholly in view can measure just under 1 at a fractional zoom

export function watchExposure(report) {
  const inView = new Map(); // each wholly visible bar, and when its unbroken time began
  const reported = new Set();
  let lastTick = Date.now();

  const restart = () => inView.forEach((_, bar) => inView.set(bar, performance.now()));

  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, intersectionRatio } of entries) {
        if (intersectionRatio >= WHOLLY) inView.set(target, performance.now());
        else inView.delete(target);
      }
    },
    { threshold: WHOLLY },
  );
  const observeBars = () => document.querySelectorAll(".rating[data-unexposed]").forEach((bar) => observer.observe(bar));

  function tick() {
    if (document.hidden || !document.hasFocus() || Date.now() - lastTick > ASLEEP_MS) restart();
    lastTick = Date.now();
    for (const [bar, since] of inView) {
      if (performance.now() - since < NEEDED_MS || reported.has(bar) || !bar.isConnected) continue;
      reported.add(bar);
      report(bar).catch(() => {
        reported.delete(bar);
        restart();
      });
    }
  }

  for (const change of ["focus", "blur", "pageshow"]) window.addEventListener(change, restart);
  document.addEventListener("visibilitychange", restart);
  document.addEventListener("refreshed", observeBars);
  observeBars();
  setInterval(tick, TICK_MS);
}
