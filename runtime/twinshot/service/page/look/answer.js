// The answer for the picture, or for one box in it, with the buttons that correct it.
import { state, update, watch } from "../core/state.js";
import { correct } from "../teaching/corrections.js";
import { makeChoices, showChoices } from "../widgets/choices.js";
import { pickClass } from "../widgets/dialogs.js";
import { $, setText, showMetadata } from "../widgets/dom.js";
import { count, percent } from "../widgets/words.js";
import { isLive } from "./camera.js";
import { SUBJECT, answerOf, countsOf, subjectOf } from "./subject.js";

const choices = makeChoices();
$("ranking").append(choices);

// A live answer holds still under a finger, so that a tap means the class, the box and the frame that it landed on.
choices.onpointerdown = $("objects").onpointerdown = () => update({ pressing: true });
// A context menu, or another window, takes the pointer away without a "pointerup".
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(type, () => setTimeout(update, 0, { pressing: false }));
}

function howSure({ confidence, objectness }) {
  if (objectness === undefined) return `${percent(confidence)} sure`;
  return `${percent(confidence)} sure of the class, and ${percent(objectness)} that it is an object`;
}

/** [the answer, its style, a note on it] */
function words(subject, error) {
  const { connection, status, picture, cameraFault } = state;
  const { prediction } = subject ?? {};
  const objects = !subject && answerOf(state)?.objects;
  if (prediction?.label === null) return ["unknown", "unknown", "It is not enough like any class."];
  if (prediction) return [prediction.label, "known", howSure(prediction)];
  if (objects?.length === 0) return ["Nothing found", "found", ""];
  if (objects) {
    const counts = countsOf(objects).map(([label, number]) => `${number}\u00a0×\u00a0${label ?? "unknown"}`);
    return [count(objects.length, "object"), "found", counts.join(", ")];
  }
  if (!picture && (!isLive() || cameraFault)) return ["No picture yet", "", ""];
  if (connection !== "online") return ["No answer without the service", "fault", ""];
  if (!status.classes) return [status.may_change ? "Teach a class first" : "The gallery has no classes yet", "", ""];
  return error ? [error.message, "fault", ""] : ["Looking…", "", ""];
}

watch([...SUBJECT, "camera", "cameraFault", "pressing"], ({ drawn, answer, boxAnswer, pressing }) => {
  if (pressing) return;
  const subject = subjectOf(state);
  const { error, loading } = drawn ? boxAnswer : answer;
  const [text, style, note] = words(subject, error);
  setText($("result-title"), drawn ? "In your box" : subject?.box ? "This object" : "Answer");
  setText($("answer"), text);
  $("answer").className = style;
  setText($("caption"), subject?.prediction && !subject.prediction.objectness ? text : "");
  $("answer").setAttribute("aria-live", isLive() ? "off" : "polite");
  setText($("answer-note"), note);
  $("result").setAttribute("aria-busy", loading && !isLive());
  showMetadata($("answer-metadata"), subject?.prediction?.metadata);
  $("ranking").hidden = !subject || error?.status === 400;
  if (!subject) return;
  showChoices(choices, subject.prediction?.top ?? [], {
    teach: (label) => correct(subject, label),
    pick: () => pickClass("What is this?", { picture: subject }),
  });
});
