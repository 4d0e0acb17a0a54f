// The threshold: what it keeps and lets in now, and what another would, before it is applied.
import { setThreshold } from "../core/changes.js";
import { state, update, watch } from "../core/state.js";
import { $, setText, setUnavailable } from "../widgets/dom.js";
import { reporting, tell } from "../widgets/notices.js";
import { percent } from "../widgets/words.js";

const share = (amount) => `${Number((100 * amount).toFixed(2))}%`;

/** Each aim's `steps` run from lenient to strict. */
const AIMS = {
  default: { steps: () => [], words: () => "The default, which follows the gallery" },
  keep: {
    steps: () => [0.995, 0.99, 0.98, 0.97, 0.95, 0.93, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5],
    first: () => 0.95,
    words: (amount) => `Recognise ${share(amount)} of known objects`,
  },
  false_accept: {
    steps: () => [0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01, 0.005],
    first: () => 0.05,
    words: (amount) => `Let in ${share(amount)} of strangers`,
  },
  value: {
    steps: ({ curve, threshold }) =>
      curve.length
        ? curve.map((point) => point.threshold)
        : [-4, -3, -2, -1, 0, 1, 2, 3, 4].map((by) => threshold + by),
    first: ({ threshold }) => threshold,
    words: (amount) => `A fixed score of ${amount.toFixed(2)}`,
  },
};

function inForce(info) {
  if (info.fixed) return { kind: "value", amount: info.threshold };
  const kind = ["keep", "false_accept"].find((name) => info[name] !== null) ?? "default";
  return { kind, amount: info[kind] };
}

function nearest(steps, amount) {
  const distances = steps.map((step) => Math.abs(step - amount));
  return distances.indexOf(Math.min(...distances));
}

function aimAt(kind, amount) {
  const now = inForce(state.threshold.value);
  update({ aim: kind === now.kind && amount === now.amount ? null : { kind, amount } });
}

$("aim").onchange = ({ target: { value: kind } }) => {
  const now = inForce(state.threshold.value);
  aimAt(kind, kind === now.kind ? now.amount : AIMS[kind].first?.(state.threshold.value));
};
$("strictness").oninput = ({ target }) =>
  aimAt($("aim").value, AIMS[$("aim").value].steps(state.threshold.value)[target.value]);
$("keep-threshold").onclick = () => update({ aim: null });

$("threshold").onsubmit = reporting(async () => {
  const { aim } = state;
  if (!aim) return;
  const info = await setThreshold({ [aim.kind]: aim.amount ?? true });
  tell(`The threshold is now ${info.threshold.toFixed(2)}.`);
  if (state.aim === aim)
    update({ aim: null, threshold: { ...state.threshold, value: { curve: [], ...state.threshold.value, ...info } } });
});

function showCurve(curve, threshold) {
  $("chart").hidden = curve.length < 2;
  if (curve.length < 2) return;
  const [low, high] = [Math.min(curve[0].threshold, threshold), Math.max(curve.at(-1).threshold, threshold)];
  const across = (value) => (100 * (value - low)) / (high - low || 1);
  for (const [id, name] of [
    ["kept-curve", "kept"],
    ["let-in-curve", "let_in"],
  ]) {
    const known = curve.filter((point) => point[name] !== null);
    $(id).setAttribute(
      "points",
      known.map((point) => `${across(point.threshold)},${40 * (1 - point[name])}`).join(" "),
    );
  }
  for (const end of ["x1", "x2"]) $("mark").setAttribute(end, across(threshold));
}

function showCost(id, shown, range, now, cure) {
  setText($(id), shown === null ? "?" : percent(shown));
  if (shown === null) return setText($(`${id}-note`), cure);
  const likely = `Likely ${percent(range[0])} to ${percent(range[1])}`;
  setText($(`${id}-note`), state.aim && now !== null ? `${likely}. Now ${percent(now)}` : likely);
}

watch(["threshold", "preview", "aim"], ({ threshold: { value: info, error }, preview, aim }) => {
  setText($("no-threshold"), info ? "" : (error?.message ?? "Measuring…"));
  $("threshold").hidden = !info;
  if (!info) return;
  const [now, shown] = [inForce(info), (aim && preview.value) || info];
  const { kind, amount } = aim ?? now;
  const steps = AIMS[kind].steps(info);
  setText(
    $("threshold-now"),
    `In force: ${AIMS[now.kind].words(now.amount)}. An object must score ${info.threshold.toFixed(2)}.`,
  );
  $("aim").value = kind;
  $("trade").hidden = !steps.length;
  Object.assign($("strictness"), { max: steps.length - 1, value: nearest(steps, amount) });
  $("strictness").setAttribute("aria-valuetext", AIMS[kind].words(amount));
  setText($("amount"), AIMS[kind].words(amount));
  showCost("kept", shown.kept, shown.kept_range, info.kept, "To measure it, give some classes a second photo.");
  showCost("let-in", shown.let_in, shown.let_in_range, info.let_in, "To measure it, add photos to reject.");
  showCurve(info.curve, shown.threshold);
  $("costs").setAttribute("aria-busy", preview.loading);
  setText($("threshold-fault"), preview.error?.message ?? "");
  $("keep-threshold").hidden = !aim;
  setUnavailable($("apply-threshold"), !aim || Boolean(preview.error));
});
