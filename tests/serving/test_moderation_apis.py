"""OpenAI's and Perspective's routes, and the metrics of the answers."""

import json
from collections import Counter
from random import Random

import openai
import pytest
import requests
from fastapi.testclient import TestClient
from openai.types import ModerationCreateResponse
from prometheus_client.parser import text_string_to_metric_families

from hf_detect import Detector, InputError, train
from hf_detect.serving.app import create_app
from hf_detect.settings.serving import Limits
from tests.support.rows import CUES, pan_rows, topic_rows

MODERATIONS = "/v1/moderations"
ANALYZE = "/v1alpha1/comments:analyze"
JSON = {"Content-Type": "application/json"}
# Model-written.
HARMLESS = ["the", "and", "this", "river", "stone", "window", "paper", "green", "with", "morning"]
SPANISH = "Eres una persona horrible y nadie quiere volver a hablar contigo"
PAN_TEXTS = [row["text"] for row in pan_rows(40, seed=9)]


def comments(count, seed):
    rng = Random(seed)
    rows = []
    for number in range(count):
        tags = [[], ["insult"], [], ["insult", "threat"]][number % 4]
        text = " ".join(["you", "are", "the", *rng.choices(CUES if tags else HARMLESS, k=13)])
        rows.append({"text": text, "before": rng.choice(HARMLESS), "tags": tags, "tone": ["calm", "loud"][number % 2]})
    return rows


COMMENTS = [row["text"] for row in comments(12, seed=1)]


@pytest.fixture(scope="module")
def tagger(made_once, backbone):
    """A model of English comments, with tags, a second head and a context."""

    def make(folder):
        options = {"model_name_or_path": backbone("roberta"), "linear_probe": True, "fit_thresholds": False}
        options |= {"probe_layers": [1, 2], "probe_penalty": 0.03, "context_column": ["before"]}
        train("custom", train_file=comments(120, 0), label_columns=["tags", "tone"], output_dir=folder / "m", **options)

    return Detector.from_pretrained(made_once("tagger", make) / "m", dtype="float32")


@pytest.fixture(scope="module")
def calibrated(served_model):
    return Detector.from_pretrained(served_model, dtype="float32")


def client_of(detector, *category_map):
    return TestClient(create_app(detector, Limits(max_texts=50), None, None, category_map))


def comment(text, *attributes, **fields):
    return {"comment": {"text": text}, "requestedAttributes": {name: {} for name in attributes}} | fields


def summary_scores(response):
    return {name: entry["summaryScore"]["value"] for name, entry in response.json()["attributeScores"].items()}


def test_openais_client_gets_the_answers_of_predict(guarded, topic_model):
    texts = [row["text"] for row in topic_rows(9, seed=3)] + [""]
    answers = [row["heads"]["label"] for row in Detector.from_pretrained(topic_model).predict(texts)]
    assert {answer["label"] for answer in answers} == {"fruit", "road", "light", None}
    with openai.OpenAI(base_url=f"{guarded.url}/v1", api_key="sesame", max_retries=0) as client:
        raw = client.moderations.with_raw_response.create(input=texts, model="omni-moderation-latest")
        ModerationCreateResponse.model_validate(json.loads(raw.text))
        for result, answer in zip(raw.parse().results, answers, strict=True):
            assert result.flagged == (answer["label"] in ("road", "light"))
            assert result.categories.road == (answer["label"] == "road")
            assert result.categories.hate == (answer["label"] == "light")
            assert result.categories.uncertain == (answer["label"] is None)
            assert result.category_scores.hate == pytest.approx(answer["scores"].get("light", 0), abs=0.02)
            assert result.category_applied_input_types.hate == (["text"] if answer["scores"] else [])
            assert result.category_applied_input_types.violence == []
            assert "fruit" not in result.categories.to_dict()

        parts = [{"type": "text", "text": text} for text in texts[:2]]
        joined = client.moderations.create(input="\n".join(texts[:2]))
        assert client.moderations.create(input=parts).results == joined.results
        with pytest.raises(openai.BadRequestError, match="no images"):
            client.moderations.create(input=[*parts, {"type": "image_url", "image_url": {"url": "data:,"}}])
        with pytest.raises(openai.AuthenticationError) as refusal:
            client.with_options(api_key="wrong").moderations.create(input="apple")
        assert (refusal.value.type, refusal.value.code) == ("invalid_request_error", "invalid_api_key")


def test_a_text_that_misses_the_threshold_is_uncertain_and_not_flagged(calibrated):
    answers = [row["heads"]["authorship"] for row in calibrated.predict(PAN_TEXTS)]
    assert any(answer["label"] is None for answer in answers)
    negative, *positive = answers[0]["scores"]
    with client_of(calibrated, *(f"MACHINE={name}" for name in positive)) as client:
        results = client.post(MODERATIONS, json={"input": PAN_TEXTS}).json()["results"]
        for text, result, answer in zip(PAN_TEXTS, results, answers, strict=True):
            is_uncertain = answer["label"] is None
            assert result["categories"].pop("uncertain") == is_uncertain
            assert result["flagged"] == any(result["categories"].values()) == (answer["label"] not in (None, negative))
            response = client.post(ANALYZE, json=comment(text, "MACHINE", "UNCERTAIN"))
            expected = {"MACHINE": 1 - answer["scores"][negative], "UNCERTAIN": float(is_uncertain)}
            assert summary_scores(response) == pytest.approx(expected, abs=1e-4)
            assert ("uncertain" in response.json().get("flags", [])) == is_uncertain


def test_tags_and_other_heads(tagger):
    with client_of(tagger, "harassment=insult", "harassment=threat", "shouting=tone/loud") as client:
        results = client.post(MODERATIONS, json={"input": COMMENTS}).json()["results"]
    assert {result["flagged"] for result in results} == {True, False}
    for result, prediction in zip(results, tagger.predict(COMMENTS), strict=True):
        tags, tone = prediction["heads"].values()
        assert result["flagged"] == result["categories"]["harassment"] == bool(tags["label"])
        assert result["categories"]["shouting"] == (tone["label"] == "loud")
        assert result["category_scores"]["harassment"] == pytest.approx(max(tags["scores"].values()), abs=1e-4)
        assert "tone/calm" not in result["categories"]


@pytest.mark.parametrize(
    ("category_map", "message"),
    [
        (["insult=TOXICITY"], "client's name.*'insult', 'threat', 'tone/calm'"),
        (["insult"], "client's name"),
        (["=insult"], "client's name"),
        (["UNCERTAIN=insult"], "no verdict"),
        (["a=insult", "a=tone/loud"], "one head"),
    ],
)
def test_a_wrong_map_is_refused(category_map, message, tagger):
    with pytest.raises(InputError, match=message):
        client_of(tagger, *category_map)


def test_the_negative_class_cannot_be_mapped(topic_model):
    with pytest.raises(InputError, match="negative class"):
        client_of(Detector.from_pretrained(topic_model), "TOXICITY=fruit")


def test_perspectives_response(tagger):
    text = COMMENTS[1] + " 🙂"
    [prediction] = tagger.predict([{"text": text, "before": "river\nstone"}])
    value = prediction["heads"]["tags"]["scores"]["insult"]
    score = {"value": pytest.approx(value, abs=1e-5), "type": "PROBABILITY"}
    entry = {"summaryScore": score, "spanScores": [{"begin": 0, "end": len(text) + 1, "score": score}]}
    expected = {"attributeScores": {"TOXICITY": entry, "INSULT": entry}, "clientToken": "t"}
    expected |= {"languages": ["en"], "detectedLanguages": ["en"]}
    attributes = {"TOXICITY": {"scoreType": "PROBABILITY"}, "INSULT": None, "THREAT": {"scoreThreshold": 1}}
    river, stone = {"text": "river"}, {"text": "stone"}
    camel = {"requestedAttributes": attributes, "context": {"entries": [river, stone]}, "clientToken": "t"}
    snake = {"requested_attributes": attributes, "client_token": "t", "languages": ["en"], "do_not_store": True}
    snake["context"] = {"article_and_parent_comment": {"article": river, "parent_comment": stone}}
    with client_of(tagger, "TOXICITY=insult") as client:
        for fields in (camel, snake):
            body = json.dumps({"comment": {"text": text}} | fields)
            for headers in (JSON, {}, {"Content-Type": "application/x-www-form-urlencoded"}):
                assert client.post(ANALYZE, content=body, headers=headers).json() == expected
        assert summary_scores(client.post(ANALYZE, json=comment(text, "INSULT")))["INSULT"] != score["value"]

        too_short = client.post(ANALYZE, json=comment("you are", "INSULT"))
        assert list(summary_scores(too_short)) == ["INSULT"] and "unusual_length" in too_short.json()["flags"]
        dropped = client.post(ANALYZE, json=comment(SPANISH, "INSULT", dropUnsupportedAttributes=True))
        assert dropped.json()["languages"] == ["es"] and "attributeScores" not in dropped.json()
        [detail] = client.post(ANALYZE, json=comment(SPANISH, "INSULT")).json()["error"]["details"]
        assert detail["languageNotSupportedByAttributeError"] == {"detectedLanguages": ["es"], "attribute": "INSULT"}

        discovery = client.get("/$discovery/rest?version=v1alpha1").json()
        path = discovery["resources"]["comments"]["methods"]["analyze"]["path"]
        assert discovery["rootUrl"] + discovery["servicePath"] + path == f"{client.base_url}{ANALYZE}"


@pytest.mark.parametrize(
    ("body", "error_type", "message"),
    [
        (comment(" ", "INSULT"), "COMMENT_EMPTY", "Comment must be non-empty."),
        ({"requestedAttributes": {"INSULT": {}}}, "COMMENT_EMPTY", "Comment must be non-empty."),
        (comment(COMMENTS[0] * 9, "INSULT"), "COMMENT_TOO_LONG", "Comment text too long."),
        (comment(SPANISH, "INSULT"), "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE", "request languages: es"),
        (comment("a"), "NO_REQUESTED_ATTRIBUTES", "Missing requested_attributes"),
        (comment("a", "TOXICITY"), "INVALID_REQUEST", "Unknown requested attribute: TOXICITY. This model has 'INSULT'"),
        (comment("a", "\ud83d"), "INVALID_REQUEST", ""),
        (comment("a", requestedAttributes={"INSULT": {"scoreType": "RAW"}}), "INVALID_REQUEST", "score type RAW"),
        ({"comment": {"text": "a", "type": "HTML"}}, "INVALID_REQUEST", "PLAIN_TEXT"),
        (comment("a", context={"entries": [{}], "articleAndParentComment": {}}), "INVALID_REQUEST", "either entries"),
        (comment("a", "INSULT", language="en"), "INVALID_REQUEST", "body.language"),
    ],
)
def test_perspectives_errors(body, error_type, message, tagger):
    with client_of(tagger) as client:
        response = client.post(ANALYZE, content=json.dumps(body), headers=JSON)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
    assert error["details"][0]["errorType"] == error_type and message in error["message"]


def test_a_text_of_unknown_tokens_gets_perspectives_error(tagger, monkeypatch):
    # This model's tokenizer knows every byte.
    monkeypatch.setattr("hf_detect.model.scoring.is_mostly_unknown", lambda *_: True)
    with client_of(tagger) as client:
        [detail] = client.post(ANALYZE, json=comment(COMMENTS[0], "INSULT")).json()["error"]["details"]
    assert detail["errorType"] == "LANGUAGE_DETECTION_FAILED"


def test_bad_bodies_get_each_apis_error(server):
    too_many = json.dumps({"input": ["secret"] * 101}).encode()
    too_large = b'{"input": "%s"}' % (b"a" * (4 << 20))
    for body in (b"", b"{secret", b'"\xff"', b"[" * 100_000, b'{"input": ["secret", {}]}', too_many, too_large):
        for headers, is_chunked in ((JSON, False), (JSON, True), ({}, False)):
            moderation, analysis = (
                requests.post(server.url + route, data=iter([body]) if is_chunked else body, headers=headers)
                for route in (MODERATIONS, ANALYZE)
            )
            assert moderation.status_code == (413 if body is too_large else 400)
            assert moderation.json()["error"]["type"] == "invalid_request_error"
            assert analysis.status_code == 400
            [detail] = analysis.json()["error"]["details"]
            assert detail["errorType"] == ("COMMENT_TOO_LONG" if body is too_large else "INVALID_REQUEST")
            assert "secret" not in moderation.text + analysis.text


def test_other_hosts_and_sites_get_each_apis_error(server):
    for headers in ({"Host": "site.example"}, {"Origin": "http://site.example"}):
        moderation = requests.post(server.url + MODERATIONS, json={"input": "apple"}, headers=headers)
        assert (moderation.status_code, moderation.json()["error"]["type"]) == (403, "invalid_request_error")
        analysis = requests.post(f"{server.url}{ANALYZE}?key=any", json=comment("apple", "UNCERTAIN"), headers=headers)
        assert (analysis.status_code, analysis.json()["error"]["status"]) == (403, "PERMISSION_DENIED")


def test_perspectives_key_is_checked_and_never_logged(guarded):
    body = comment(topic_rows(1)[0]["text"], "TOXICITY")

    def analyze(query="", **options):
        return requests.post(guarded.url + ANALYZE + query, json=body, **options)

    assert analyze("?key=ses%61me&alt=json").status_code == 200
    assert analyze(headers={"X-Goog-Api-Key": "sesame"}).status_code == 200
    assert analyze(headers={"Authorization": "Bearer sesame"}).status_code == 200
    assert analyze().json()["error"]["status"] == "PERMISSION_DENIED"
    for wrong in (analyze("?key=sesame2"), analyze("?key=%ff")):
        assert (wrong.status_code, wrong.json()["error"]["details"][0]["reason"]) == (400, "API_KEY_INVALID")
        assert "sesame" not in wrong.text

    # A password that the browser remembers does not help another site's request.
    from_a_site = {"auth": ("", "sesame"), "headers": {"Origin": "http://site.example"}}
    assert [analyze(query, **from_a_site).status_code for query in ("", "?key=", "?key=wrong")] == [403, 403, 400]
    assert requests.post(f"{guarded.url}/detect?key=sesame", json={"inputs": "apple"}).status_code == 401
    assert requests.get(f"{guarded.url}/$discovery/rest").status_code == 403
    missing = requests.post(f"{guarded.url}/v1alpha1/comments:suggestscore?key=sesame", json={})
    assert missing.json()["error"]["status"] == "NOT_FOUND"
    assert "sesame" not in guarded.log() + requests.get(f"{guarded.url}/metrics").text


def test_metrics_count_the_answers_of_every_route_but_the_pages(tagger):
    def samples(name):
        families = text_string_to_metric_families(client.get("/metrics").text)
        chosen = (sample for family in families for sample in family.samples if sample.name == f"hf_detect_{name}")
        return {"".join(sample.labels.values()): sample.value for sample in chosen}

    texts = [*COMMENTS, SPANISH, ""]
    with client_of(tagger) as client:
        assert samples("answers_total") == dict.fromkeys(["insult", "threat", "(no tag)", "(no verdict)"], 0)
        assert samples("flags_total")["other_language"] == 0
        client.post("/detect", json={"inputs": texts[:4]})
        client.post("/", json={"inputs": texts[4:8]})
        client.post(MODERATIONS, json={"input": texts[8:12]})
        for text in texts[12:]:
            client.post(ANALYZE, json=comment(text, "INSULT"))
        assert client.post("/text", json={"text": texts[0]}).status_code == 200

        predictions = tagger.predict(texts)
        answers = [row["heads"]["tags"] for row in predictions]
        labels = Counter(tag for answer in answers[:12] for tag in answer["label"] or ["(no tag)"])
        assert Counter(samples("answers_total")) == labels + Counter({"(no verdict)": 2})
        assert Counter(samples("flags_total")) == Counter(flag for row in predictions for flag in row["flags"])
        assert samples("texts_total") == {"": 14}
        assert samples("flagged_texts_total") == {"": sum(bool(answer["label"]) for answer in answers)}
        scores = [max(answer["scores"].values()) for answer in answers[:13]]
        for bound, count in samples("score_bucket").items():
            assert count == sum(score <= float(bound) for score in scores)
