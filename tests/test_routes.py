"""The routes for metadata, boxes, corrections, review and the threshold, and the token that changes nothing."""

import json
import re
import socket
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
from fastapi import Response
from fastapi.testclient import TestClient

from samples import photograph, save
from serving import files, served
from twinshot import Classifier, OutOfMemoryError
from twinshot.detect.proposals import Proposal
from twinshot.images.photos import read_photo
from twinshot.service import serve
from twinshot.service.app import make_app
from twinshot.service.guard import Guard, Rules
from twinshot.service.workers import Workers

pytestmark = pytest.mark.slow
TOKEN, TILL, DEVICE = "a-token-for-the-tests", "a-token-for-the-till", "a-token-for-the-device"
LEFT, RIGHT = [0, 0, 380, 300], [380, 0, 760, 300]


@pytest.fixture
def service(gallery):
    """In this process, with a cat, a coffee and a rocket."""
    with (
        Classifier.open(gallery, backend="cpu", review=10) as classifier,
        closing(Workers(classifier)) as workers,
        TestClient(make_app(workers, Rules(None, 8)), base_url="http://localhost") as client,
    ):
        yield client


@pytest.fixture
def scene(tmp_path):
    """A cat on the left, and coins on the right."""
    return files(save(tmp_path / "scene.jpg", np.hstack([photograph(name)[:300, :380] for name in ("cat", "coins")])))


def labels(answer):
    return [row["label"] for row in answer.raise_for_status().json()]


def test_classes_are_described_searched_paged_and_joined(service, photos):
    first = service.get("/health").json()["revision"]
    oatly, sent = {"label": "Oatly-Oat-Milk"}, files(photos / "coins" / "0.jpg")
    service.post("/classes", data=oatly | {"metadata": '{"sku": "007", "price": 1.50}'}, files=sent)
    assert service.post("/classify", files=sent).json()[0]["metadata"] == {"sku": "007", "price": "1.50"}
    assert labels(service.get("/classes?search=oat milk")) == ["Oatly-Oat-Milk"]
    page = service.get("/classes?offset=1&limit=2")
    assert (labels(page), page.headers["x-total-count"]) == (["cat", "coffee"], "4")

    assert service.get("/similar?label=CAT").json() == ["cat"]
    for twin in (
        service.post("/classes", data={"label": "CAT", "allow_twin": False}),
        service.patch("/classes", params=oatly, json={"new_label": "CAT", "metadata": {}, "allow_twin": False}),
    ):
        assert (twin.status_code, twin.json()["similar"]) == (409, ["cat"])
    assert labels(service.get("/classes?search=007")) == ["Oatly-Oat-Milk"]
    exact = {"content": '{"metadata": {"price": 2.10}}', "headers": {"Content-Type": "application/json"}}
    service.patch("/classes", params=oatly, **exact).raise_for_status()
    assert service.post("/classes/join?label=coffee", json={"other": "Oatly-Oat-Milk"}).json()["photos"] == 2
    assert service.get("/classes?search=coffee").json()[0]["metadata"] == {"price": "2.10"}
    health, status = service.get("/health").json(), service.get("/status").json()
    assert (health["classes"], health["revision"] != first, status.items() >= health.items()) == (3, True, True)


def test_boxes_are_taught_classified_and_detected(service, scene, photos, monkeypatch):
    assert service.post("/detect", files=scene).status_code == 501
    data = {"label": "coins", "boxes": json.dumps([[RIGHT]]), "metadata": '{"sku": "5"}'}
    assert service.post("/classes", data=data, files=scene).json()["added"] == 1
    both = scene + files(photos / "rocket" / "1.jpg")
    answers = service.post("/classify", data={"boxes": json.dumps([[LEFT, RIGHT], None])}, files=both).json()
    assert [(one["label"], one.get("box")) for one in answers] == [("cat", LEFT), ("coins", RIGHT), ("rocket", None)]

    proposals = [Proposal(tuple(LEFT), 0.5), Proposal(tuple(RIGHT), 0.9)]
    monkeypatch.setattr("twinshot.detect.finder.BoxFinder.available", True)
    monkeypatch.setattr("twinshot.detect.objects.propose", lambda _, frames, options: [proposals] * len(frames))
    (found,) = service.post("/detect", files=scene).json()
    assert (found["path"], found["width"], found["height"]) == ("scene.jpg", 760, 300)
    assert [(one["label"], one.get("metadata")) for one in found["objects"]] == [("coins", {"sku": "5"}), ("cat", None)]
    drawn = read_photo(service.post("/detect?draw=true", files=scene).content).pixels
    assert np.ptp(drawn[100:200, 759], axis=-1).mean() > 40  # a coloured line, at the edge of a grey photograph
    assert service.post("/detect?draw=true", files=both).status_code == 400


def test_an_answer_is_corrected_from_its_picture_or_from_the_queue(service, scene, photos):
    astronaut, motorcycle = (files(photos / name / "0.jpg") for name in ("astronaut", "motorcycle"))
    assert labels(service.post("/classify?review=false", files=astronaut)) == [None]
    assert service.get("/review").json() == []
    assert service.post("/corrections", data={"reject": True}, files=astronaut).json()["label"] is None
    (rejected,) = service.get("/rejects").json()
    assert service.get("/rejects/thumbnail", params={"photo": rejected["id"]}).headers["content-type"] == "image/jpeg"
    service.post("/corrections", data={"label": "astronaut"}, files=astronaut).raise_for_status()
    assert (labels(service.post("/classify", files=astronaut)), service.get("/rejects").json()) == (["astronaut"], [])

    right = {"boxes": json.dumps([[RIGHT]])}
    service.post("/classify", data=right, files=scene)
    service.post("/classify", files=motorcycle)
    bike, coins = service.get("/review").json()
    assert (coins["path"], coins["box"], service.get("/status").json()["review"]) == ("scene.jpg", RIGHT, 2)
    assert read_photo(service.get(f"/review/picture?id={coins['id']}&whole=true").content).pixels.shape[1] == 760
    service.post(f"/review?id={coins['id']}", json={"label": "coins"}).raise_for_status()
    assert labels(service.post("/classify", data=right, files=scene)) == ["coins"]
    service.post(f"/review?id={bike['id']}", json={"reject": True}).raise_for_status()
    service.delete("/rejects", params={"photo": service.get("/rejects").json()[0]["id"]}).raise_for_status()
    assert (service.get("/review").json(), service.get("/rejects").json()) == ([], [])


def alike(answer):
    return {name: pytest.approx(value, abs=1e-3) for name, value in answer.items()}


def test_a_preview_of_the_threshold_is_what_setting_it_gives(service, photos, gallery):
    assert service.get("/threshold/preview?keep=0.9").status_code == 400
    for label in ("cat", "rocket"):
        service.post("/classes", data={"label": label}, files=files(*sorted(photos.glob(f"{label}/[12].jpg"))))
    default, curve = service.get("/threshold").json(), service.get("/threshold/curve").json()
    kept = [point["kept"] for point in curve]
    assert (kept == sorted(kept, reverse=True), kept[0] > 0.8, kept[-1] < 0.2) == (True, True, True), kept
    for aim in ({"keep": 0.7}, {"false_accept": 0.2}, {"value": curve[20]["threshold"]}, {}):
        before = gallery.read_bytes()
        preview = service.get("/threshold/preview", params=aim).json()
        assert gallery.read_bytes() == before
        assert service.put("/threshold", json=aim or {"default": True}).json() == alike(preview)
    assert preview == alike(default)


def test_bad_requests_get_one_line_and_change_nothing(service, scene, gallery):
    before, cat = gallery.read_bytes(), {"label": "cat"}
    for response, status, words in [
        (service.post("/classes", data=cat | {"metadata": "[1]"}), 400, "keys with their values"),
        (service.patch("/classes", params=cat, json={"metadata": {"a": "x" * 1001}}), 400, "limit of 1,000"),
        (service.patch("/classes", params=cat, json={"metadata": {"a": [1]}}), 422, "metadata"),
        (service.post("/classes", data=cat | {"boxes": "[[[0, 0, 9999, 9]]]"}, files=scene), 400, "outside"),
        (service.post("/classes", data=cat | {"boxes": "[[]]"}, files=scene), 400, "empty list"),
        (service.post("/classify", data={"boxes": "[[[0, 0, NaN, 9]]]"}, files=scene), 400, "side"),
        (service.post("/classify", data={"boxes": "0,0,9,9"}, files=scene), 400, "not JSON"),
        (service.post("/classify", data={"boxes": json.dumps([[LEFT] * 2001])}, files=scene), 400, "limit of 2,000"),
        (service.post("/detect?tiles=99", files=scene), 400, "tiles"),
        (service.get("/classes", params={"search": "x" * 300}), 400, "at most 256"),
        (service.post("/classes/join", params=cat, json={"other": "dog"}), 404, "no class"),
        (service.post("/corrections", files=scene), 422, "either"),
        (service.post("/corrections", data={"label": "Cat"}, files=scene), 409, "only in case"),
        (service.post(f"/review?id={10**30}", json=cat), 404, "No picture"),
        (service.delete("/review"), 422, "all=true"),
        (service.delete("/rejects?photo=1"), 404, "no photo"),
        (service.put("/threshold", json={"keep": 0.9, "value": 1}), 422, "one of"),
        (service.put("/threshold", json={"false_accept": 5}), 400, "5"),
    ]:
        assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text
    assert gallery.read_bytes() == before


def test_weaker_tokens_change_nothing_and_only_a_follower_gets_photos(classifier, gallery, photos):
    before, rules = gallery.read_bytes(), Rules(TOKEN, 8, TILL, DEVICE)
    with closing(Workers(classifier)) as workers, TestClient(make_app(workers, rules)) as service:
        assert service.get("/classes").status_code == 401
        service.headers["Authorization"] = f"Bearer {TILL}"
        assert labels(service.post("/classify", files=files(photos / "cat" / "1.jpg"))) == ["cat"]
        assert [service.get("/status").json()[name] for name in ("may_change", "review")] == [False, None]
        paths = service.get("/openapi.json").json()["paths"]
        routes = {(method, path) for path, methods in paths.items() for method in methods}
        till = {route for route in routes if service.request(*route).status_code != 403}
        service.headers["Authorization"] = f"Bearer {DEVICE}"
        device = {route for route in routes if service.request(*route).status_code != 403}
    assert {path for method, path in till if method != "get"} - {"/inspect"} == {"/classify", "/detect"}
    assert not [path for _, path in till if re.search("thumbnail|^/review|sync|history", path)]
    assert device - till == {route for route in routes if route[1].startswith("/sync/")} - {("post", "/sync/taught")}
    assert gallery.read_bytes() == before


def test_tokens_come_from_files(gallery, tmp_path):
    options = []
    for name, token in (("classify", TILL), ("follow", DEVICE)):
        (tmp_path / name).write_text(f"{token}\n")
        options += [f"--{name}-token-file", tmp_path / name]
    with served(gallery, *options, token=TOKEN) as service:
        for token, statuses in ((TILL, [200, 403, 403]), (DEVICE, [200, 200, 403]), (TOKEN, [200, 200, 200])):
            service.headers["Authorization"] = f"Bearer {token}"
            asked = ("/classes", "/sync/head", "/thumbnail?label=cat")
            assert [service.get(path).status_code for path in asked] == statuses


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 403),
        ({"X-Requested-With": "Twinshot"}, 200),
        ({"X-Forwarded-Host": "line-3:8000, inner"}, 200),
        ({"X-Forwarded-Host": "other"}, 403),
        ({"X-Requested-With": "Twinshot", "Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_the_page_is_known_behind_a_proxy_that_rewrites_the_host(headers, status):
    guarded = TestClient(Guard(Response(), Rules(None, 1), ()), base_url="http://127.0.0.1:8080")
    assert guarded.post("/classes", headers={"Origin": "http://line-3:8000", **headers}).status_code == status


def test_a_class_is_addressed_by_an_id_that_outlasts_its_label(service, photos):
    own = {"class_id": service.get("/classes").json()[0]["id"]}
    service.post("/classify", files=files(photos / "coins" / "0.jpg"))
    service.patch("/classes", params=own, json={"new_label": "kitten", "metadata": {"a": "1", "b": "2"}})
    assert service.post("/classes", data=own, files=files(photos / "cat" / "1.jpg")).json()["label"] == "kitten"
    service.patch("/classes", params=own, json={"set_metadata": {"a": None, "c": "3"}}).raise_for_status()
    assert service.get("/classes?search=kitten").json()[0]["metadata"] == {"b": "2", "c": "3"}
    (waiting,) = service.get("/review").json()
    assert {one["label"] for one in waiting["top"]} == {"coffee", "kitten", "rocket"}
    assert service.get("/photos", params=own | {"label": "kitten"}).status_code == 422
    service.delete("/classes", params=own).raise_for_status()
    assert service.post("/classes", data=own, files=files(photos / "cat" / "2.jpg")).status_code == 404
    assert labels(service.get("/classes")) == ["coffee", "rocket"]


def test_a_change_is_undone_until_the_history_is_erased(service, photos):
    service.post("/classify", files=files(photos / "coins" / "0.jpg"))
    (waiting,) = service.get("/review").json()
    service.post("/review", params={"id": waiting["id"]}, json={"label": "coins"}).raise_for_status()
    last, earlier = service.get("/history?limit=2").json()
    assert service.post("/undo", params={"number": earlier["number"]}).status_code == 400
    assert service.post("/undo", params={"number": last["number"]}).json() == last
    service.post("/review/back", params={"id": waiting["id"]}).raise_for_status()
    assert (labels(service.get("/classes")), service.get("/review").json()) == (["cat", "coffee", "rocket"], [waiting])
    service.delete("/history").raise_for_status()
    assert (service.get("/history").json(), service.post("/undo").status_code) == ([], 404)


def test_empty_frames_are_kept_apart_from_the_photos_to_reject(service, photos):
    assert service.post("/empty", files=files(photos / "coins" / "0.jpg")).json()["added"] == 1
    (frame,) = service.get("/empty").json()
    assert service.get("/rejects").json() == []
    assert service.get("/empty/thumbnail", params={"photo": frame["id"]}).headers["content-type"] == "image/jpeg"
    assert service.delete("/rejects", params={"photo": frame["id"]}).status_code == 404
    service.delete("/empty", params={"photo": frame["id"]}).raise_for_status()
    assert service.get("/empty").json() == []


@pytest.mark.parametrize("error", [MemoryError(), OutOfMemoryError("There is not enough memory for 0.jpg.")])
def test_a_shortage_of_memory_is_no_fault_of_the_caller(service, photos, monkeypatch, error):
    monkeypatch.setattr("twinshot.service.workers.read_photo", Mock(side_effect=error))
    answer = service.post("/classify", files=files(photos / "cat" / "0.jpg"))
    assert (answer.status_code, "memory" in answer.text, "retry-after" in answer.headers) == (503, True, True)


def test_on_a_gpu_every_graph_in_use_is_loaded_before_the_port_opens(gallery, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loaded = {}

    def note(_, name):
        with socket.socket() as client:
            loaded[name] = client.connect_ex(("127.0.0.1", port)) == 0

    monkeypatch.setattr(Classifier, "backend", "tensorrt")
    monkeypatch.setattr("twinshot.bundle.graphs.Graphs.session", note)
    monkeypatch.setattr("twinshot.service.listening.run", lambda *_: note(None, "serving"))
    serve(gallery, port=port)
    assert {"backbone", "mixer", "step_fast_full"} <= loaded.keys()
    assert [name for name, is_open in loaded.items() if is_open or "paper" in name] == ["serving"]


def test_tokens_that_cannot_be_told_apart_are_refused(run, tmp_path):
    serve = ["serve", tmp_path / "shop.gallery", "--port", 0]
    run(*serve, "--token", TOKEN, "--classify-token", TOKEN).failed_with("must differ")
    (tmp_path / "empty").touch()
    run(*serve, "--token-file", tmp_path / "empty").failed_with("A token is")
    assert run(*serve, "--token", TOKEN, "--token-file", tmp_path / "empty").status == 2
