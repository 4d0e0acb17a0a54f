// Labels, texts and file names reach the page only as textContent or as attribute values, never as markup.
const $ = (id) => document.getElementById(id);
const SHOWN_CLASSES = 200;
const FRAME_SIDE = 640;

let token = sessionStorage.getItem("token");
let classes = [];
let stream = null;
const tray = new Map(); // from each figure in the tray to its file

async function call(method, path, { query = {}, form, json } = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (json) headers["Content-Type"] = "application/json";
  const body = json ? JSON.stringify(json) : form;
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, headers, body }).catch(() => {
    throw new Error("The service does not answer.");
  });
  $("sign-in").hidden = response.status !== 401;
  if (response.ok) return response;
  if (response.status === 401) throw new Error(token ? "That token is wrong." : "");
  throw new Error((await response.json().catch(() => ({}))).detail ?? `The service answered ${response.status}.`);
}

const get = async (path, query) => (await call("GET", path, { query })).json();
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function say(...messages) {
  const lines = messages.filter(([, text]) => text);
  $("messages").replaceChildren(...lines.map(([className, textContent]) => element("p", { className, textContent })));
}

const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    say(["error", error.message]);
  }
};

function show(image, file) {
  image.onload = image.onerror = ({ target }) => URL.revokeObjectURL(target.src);
  image.src = URL.createObjectURL(file);
  return image;
}

function figure(file, name, remove) {
  const button = element("button", { type: "button", textContent: "×", ariaLabel: `Remove ${name}` });
  const made = element("figure", { title: name });
  made.append(show(element("img", { alt: name }), file), button);
  button.onclick = reporting(() => remove(made));
  return made;
}

// Looking

async function classify(file) {
  const form = new FormData();
  form.append("photos", file, file.name ?? "camera.jpg");
  return (await (await call("POST", "classify", { form })).json())[0];
}

function showAnswer(prediction, otherwise = "") {
  $("answer").textContent = prediction ? (prediction.label ?? "unknown") : otherwise;
  $("answer").classList.toggle("unknown", !prediction?.label);
  $("ranking").replaceChildren(...(prediction?.top ?? []).map(({ label, confidence }) => {
    const line = element("li");
    const percent = element("span", { textContent: `${Math.round(100 * confidence)}%` });
    line.append(element("span", { textContent: label }), element("meter", { value: confidence }), percent);
    return line;
  }));
}

function grab() {
  const { videoWidth, videoHeight } = $("camera");
  const scale = Math.min(1, FRAME_SIDE / Math.min(videoWidth, videoHeight));
  const canvas = element("canvas", { width: videoWidth * scale, height: videoHeight * scale });
  canvas.getContext("2d").drawImage($("camera"), 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
}

// One request at a time, each with the newest frame, so a slow device falls no further behind.
async function follow(followed) {
  while (stream === followed) {
    let pause = 100;
    try {
      const prediction = classes.length && !document.hidden ? await classify(await grab()) : null;
      if (stream === followed) showAnswer(prediction, classes.length ? "" : "Teach a class first");
    } catch (error) {
      if (stream === followed) showAnswer(null, error.message);
      pause = 1000;
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

function setCamera(next) {
  stream?.getTracks().forEach((track) => track.stop());
  stream = $("camera").srcObject = next;
  $("camera").hidden = $("snap").disabled = !stream;
  $("still").hidden = true;
  $("toggle-camera").textContent = stream ? "Stop camera" : "Start camera";
  showAnswer(null);
}

$("toggle-camera").onclick = reporting(async () => {
  if (stream) return setCamera(null);
  if (!navigator.mediaDevices) throw new Error("A browser gives its camera only to localhost or an HTTPS address.");
  setCamera(await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } }));
  await $("camera").play();
  follow(stream);
});

async function look([file]) {
  if (!file) return;
  setCamera(null);
  show($("still"), file).hidden = false;
  say();
  showAnswer(await classify(file));
}

// Teaching

function discard(made) {
  tray.delete(made);
  made.remove();
}

function keep(files) {
  for (const file of files) {
    const made = figure(file, file.name, discard);
    tray.set(made, file);
    $("tray").append(made);
  }
}

$("snap").onclick = reporting(async () => keep([new File([await grab()], `camera ${new Date().toISOString()}.jpg`)]));

$("teach").onsubmit = reporting(async (event) => {
  event.preventDefault();
  const form = new FormData();
  const sent = [...tray];
  form.append("label", $("label").value);
  if ($("text").value.trim()) form.append("text", $("text").value);
  for (const [, file] of sent) form.append("photos", file);
  $("enrol").disabled = true;
  try {
    const { label, photos, warnings } = await (await call("POST", "classes", { form })).json();
    sent.forEach(([made]) => discard(made));
    $("teach").reset();
    say(["", `Enrolled ${label}: ${count(photos, "photo")}`], ...warnings.map((warning) => ["warning", warning]));
  } finally {
    $("enrol").disabled = false;
  }
  await refresh();
});

for (const [zone, input, take] of [[$("look"), $("query"), look], [$("teach"), $("files"), keep]]) {
  input.onchange = reporting(() => {
    const files = [...input.files];
    input.value = "";
    return take(files);
  });
  zone.ondragover = () => zone.classList.add("dropping");
  zone.ondragleave = () => zone.classList.remove("dropping");
  zone.ondrop = reporting((event) => {
    zone.classList.remove("dropping");
    return take([...event.dataTransfer.files]);
  });
}
// Else a photo that is dropped would replace the page.
document.ondragover = document.ondrop = (event) => event.preventDefault();

// The gallery

async function change(method, path, options) {
  const response = await call(method, path, options);
  const warnings = response.status === 204 ? [] : (await response.json()).warnings;
  say(...warnings.map((warning) => ["warning", warning]));
  await refresh();
}

async function showPhotos(card) {
  const { label } = card.dataset;
  for (const { id, name } of await get("photos", { label })) {
    const query = { label, photo: id };
    const file = await (await call("GET", "thumbnail", { query })).blob();
    const remove = () => confirm(`Remove this photo of ${label}?`) && change("DELETE", "photos", { query });
    card.querySelector(".photos").append(figure(file, name, remove));
  }
}

const inSight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inSight.unobserve(target);
    showPhotos(target).catch(() => (target.querySelector(".photos").dataset.empty = "The photos did not load"));
  }
});

function card({ label, photos, text }) {
  const made = $("class").content.firstElementChild.cloneNode(true);
  const query = { label };
  made.dataset.label = made.querySelector("h3").textContent = label;
  made.querySelector("p").textContent = count(photos, "photo") + (text && text !== label ? ` · ${text.slice(0, 120)}` : "");
  made.querySelector(".rename").onclick = reporting(() => {
    const name = prompt(`Rename ${label} to`, label);
    return name && change("PATCH", "classes", { query, json: { new_label: name } });
  });
  made.querySelector(".remove").onclick = reporting(
    () => confirm(`Remove ${label} and its photos?`) && change("DELETE", "classes", { query }),
  );
  if (photos) {
    made.querySelector(".photos").dataset.empty = "";
    inSight.observe(made);
  }
  return made;
}

function showClasses() {
  const fold = (text) => text.normalize().toLowerCase();
  const shown = classes.filter(({ label }) => fold(label).includes(fold($("filter").value))).slice(0, SHOWN_CLASSES);
  $("count").textContent = shown.length < classes.length ? `${shown.length} of ${classes.length}` : classes.length;
  inSight.disconnect();
  $("classes").replaceChildren(...shown.map(card));
}

async function refresh() {
  const latest = await get("classes");
  if (JSON.stringify(latest) === JSON.stringify(classes)) return;
  classes = latest;
  showClasses();
}

async function start() {
  const { model, backend, precision } = await get("health");
  $("model").textContent = `${model} in ${precision} on the ${backend} back end`;
  say();
  await refresh();
}

$("filter").oninput = showClasses;
$("sign-in").onsubmit = reporting((event) => {
  event.preventDefault();
  token = $("token").value.trim();
  sessionStorage.setItem("token", token);
  return start();
});
setInterval(() => document.hidden || !$("sign-in").hidden || refresh().catch(() => {}), 5000); // others may enrol too
reporting(start)();
