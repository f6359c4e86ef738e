"""`receipts trace`, on exports that honest and dishonest parties have signed."""

import copy
from types import SimpleNamespace

import pytest

from a2a_proxy.crypto import chain, envelope, proof
from a2a_proxy.pipeline.proofs import envelope_evidence
from a2a_proxy.receipts.trace import search
from tests.cli.test_receipts import Side, records, run
from tests.crypto.vectors import JUNK
from tests.receipts.trees import ALICE, BOB, NOW, World, proofs
from tests.support.names import did, identity

NAMES = {did(name): name for name in ("travel", "hotels", "rooms", "flights", "stranger")}
NAMES |= {ALICE: "alice", BOB: "bob", None: "?"}
WHOLE = ["alice>travel word", " travel>hotels proved", "  hotels>rooms proved", " travel>flights proved"]


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def trip_of(world, user=ALICE):
    root = world.sign_in(user, "travel", request_id="r1")
    hotels = world.call("travel", "hotels", root)
    rooms = world.call("hotels", "rooms", hotels)
    flights = world.call("travel", "flights", root)
    return SimpleNamespace(root=root, hotels=hotels, rooms=rooms, flights=flights, txn=root.receive["txn"])


@pytest.fixture
def trip(world):
    return trip_of(world)


def shapes(*args, code=0):
    def row(call):
        caller, callee = (NAMES.get(call[role], call[role]) for role in ("caller", "callee"))
        return f"{' ' * call['depth']}{caller}>{callee} {call['verdict']}"

    return [[*map(row, tree["calls"])] for tree in records(run("trace", "--json", *args, code=code))]


def test_a_tree_as_it_is_printed(world, trip):
    assert run("trace", *world.export(), "--txn", trip.txn).stdout.splitlines() == [
        f"2026-01-01  txn {trip.txn}, for {ALICE}, as travel vouches",
        "  CALL                   FOR    OPERATION    OUTCOME               RECORDED       EVIDENCE",
        "  alice -> travel        alice  SendMessage  ANSWERED (completed)  00:00:00.000Z  word of travel",
        "  ├─ travel -> hotels    alice  SendMessage  ANSWERED (completed)  00:00:00.007Z  proved",
        "  │  └─ hotels -> rooms  alice  SendMessage  ANSWERED (completed)  00:00:00.021Z  proved",
        "  └─ travel -> flights   alice  SendMessage  ANSWERED (completed)  00:00:00.035Z  proved",
        "",
        f"travel   {did('travel')}",
        f"alice    {ALICE}",
        *(f"{name:7}  {did(name)}" for name in ("hotels", "rooms", "flights")),
        "",
        "4 calls in 1 tree: 3 proved, 1 on a party's word.",
        "Proved: the caller signed the call, the callee its answer, and each hop the chain, if any.",
    ]


def test_each_filter_picks_whole_trees(world, trip):
    trip_of(world, BOB), trip_of(world), trip_of(world, ALICE.replace("alice", "Alice"))
    files = world.export()

    assert shapes(*files, *files, "--user", f" {ALICE} ") == [WHOLE, WHOLE]
    assert shapes(*files, "--txn", trip.txn) == [WHOLE]
    assert [tree[0] for tree in shapes(*files, "--caller", BOB)] == ["bob>travel word"]
    assert len(shapes(*files, "--caller", did("hotels"))) == len(shapes(*files)) == 4
    assert "No receipts match" in run("trace", *files, "--txn", trip.txn, "--user", BOB, code=1).stderr
    assert "No receipts match" in run("trace", *files, "--since", "2026-01-02", code=1).stderr


def test_missing_parties_are_named_and_links_stand_in_for_them(world, trip):
    assert shapes(*world.export("travel", "rooms")) == [WHOLE]
    assert shapes(*world.export("rooms")) == [["travel>hotels missing", " hotels>rooms proved"]]
    text = run("trace", *world.export("rooms")).stdout
    assert "no receipt; signed link" in text
    assert "Missing: both receipts of did:key:" in text  # Only its own export names an agent.
    assert "Missing: the sender's receipt of did:key:" in text
    assert "Missing: the receiver's receipt of travel ->" in run("trace", *world.export("travel")).stdout
    del world.receipts["travel"][0]
    assert shapes(*world.export()) == [["?>travel missing", *WHOLE[1:]]]


def test_a_tree_needs_no_user_and_no_txn_at_a_released_end(world):
    first = world.call("travel", "hotels")
    last = world.call("hotels", "rooms", first)
    del first.send["txn"], last.receive["txn"]

    (tree,) = records(run("trace", *world.export(), "--json", "--caller", did("travel")))

    assert [(c["depth"], c["user"], len(c["receipts"])) for c in tree["calls"]] == [
        (0, None, 2),
        (1, None, 2),
    ]


def test_a_user_that_was_not_passed_on_or_not_believed_is_not_proved(world):
    root = world.sign_in(ALICE, "travel")
    world.call("travel", "hotels", root, passes_user=False)
    world.call("travel", "flights", root, believed=False)

    text = run("trace", *world.export()).stdout
    (tree,) = records(run("trace", *world.export(), "--json"))

    assert "call proved; user on the word of travel" in text
    assert f"it carried a chain for {ALICE}, and flights took it as for no user" in text
    assert [(c["user"], c["signed"]["user"]) for c in tree["calls"][1:]] == [(ALICE, False), (None, False)]


def test_a_refused_chain_is_not_said_to_count_as_no_user(world):
    call = world.call("travel", "hotels", world.sign_in(ALICE, "travel"), believed=False)
    call.receive["outcome"] = "USER_INVALID"

    assert f"a chain for {ALICE}, and hotels refused it" in run("trace", *world.export()).stdout


def test_a_stranger_who_reuses_a_txn_or_a_request_id_gets_a_tree_of_its_own(world, trip):
    intrusion = world.call("stranger", "hotels", txn=trip.txn)
    intrusion.send["parent"] = trip.hotels.send["call"]
    world.call("hotels", "rooms", intrusion)
    world.call("travel", "hotels", world.sign_in(BOB, "travel", request_id="r1"))
    files = world.export()

    assert shapes(*files, "--user", ALICE) == [WHOLE]
    assert shapes(*files, "--txn", trip.txn) == [
        WHOLE,
        ["?>stranger missing", " stranger>hotels proved", "  hotels>rooms proved"],
    ]
    assert "this txn is also in 1 other tree" in run("trace", *files, "--user", ALICE).stdout


def test_a_stranger_cannot_speak_for_a_party(world, trip):
    world.receipts["stranger"] = [(NOW * 1000, trip.rooms.send | {"agent": "hotels", "outcome": "REPLAYED"})]

    assert sorted(shapes(*world.export(), code=1)) == [WHOLE, ["hotels>rooms false"]]
    assert (
        "no --signer names"
        in run("trace", *world.export("stranger"), "--signer", did("rooms"), code=1).stderr
    )


def test_a_stranger_cannot_pass_for_the_caller_of_a_call(world, trip):
    claimed = {name: trip.hotels.send[name] for name in ("action", "call", "callee", "txn")}
    world.receipts["stranger"] = [(NOW * 1000, claimed | {"caller": did("stranger")})]
    del world.receipts["hotels"][0]

    assert shapes(*world.export(), "--user", ALICE) == [WHOLE]


def test_a_receiver_that_took_the_user_from_a_token_starts_a_new_chain(world):
    call = world.call("travel", "hotels", world.sign_in(ALICE, "travel"))
    del call.receive["user_chain"], call.receive["via"]
    world.call("hotels", "rooms", call)

    assert shapes(*world.export()) == [WHOLE[:3]]


def test_a_stranger_gains_nothing_from_copies_of_a_call_and_its_chain(world, trip):
    stolen = trip.rooms.send | {"caller": did("stranger"), "method": "jwt", "outcome": "CALLER_LEFT"}
    bare = {name: value for name, value in stolen.items() if not name.endswith("_proof")}
    world.receipts["stranger"] = [(NOW * 1000, stolen), (NOW * 1000, bare | {"call": "other"})]

    found = shapes(*world.export(), code=1)

    assert WHOLE in found
    assert [tree for tree in found if tree != WHOLE] == [
        ["?>stranger missing", *[" stranger>rooms false"] * 2]
    ]


def test_a_link_that_cannot_be_checked_joins_no_tree(tmp_path):
    world = World(tmp_path, travel="did:web:travel.example")
    back = world.call("hotels", "travel", trip_of(world).hotels)
    honest = world.export()
    world.dids["stranger"] = "did:web:travel.example"  # It signs in that name, with a key of its own.
    world.call("stranger", "cars", back)

    true, forged = records(run("trace", *honest, *world.export("cars"), "--json"))

    assert [call["callee"] for call in forged["calls"]][-1] == did("cars")
    assert len(true["calls"]) == 5
    assert [call["signed"]["user"] for call in forged["calls"]] == [False] * 3


def test_a_stranger_cannot_take_a_partys_name(world, trip):
    world.call("stranger", "rooms").send["agent"] = "hotels"

    text = run("trace", *world.export()).stdout

    assert "hotels (2) -> rooms" in text
    assert f"hotels (2)  {did('stranger')}" in text


def test_calls_that_claim_to_serve_each_other_make_no_cycle(world):
    there = world.call("travel", "hotels")
    back = world.call("hotels", "travel", there)
    there.send["parent"] = back.send["call"]
    own = world.call("rooms", "rooms")
    own.send["parent"] = own.send["call"]

    assert shapes(*world.export(), code=1) == [
        ["hotels>travel false", " travel>hotels proved"],
        ["rooms>rooms false"],
    ]


def resigned(call, text, caller="hotels", callee="rooms"):
    """Makes both sides hold a call that was signed with another chain."""
    read = chain.parse(text)
    signed = proofs(identity(caller), identity(callee), read.txn, read.hash)
    for receipt in call:
        receipt.update(signed, user_chain=text, user=read.user, via=list(read.via), txn=read.txn)


def afresh(trip, signer="hotels", audience="rooms", user=ALICE, **options):
    options = {"txn": trip.txn, "expires": NOW + 59, "now": NOW} | options
    return chain.start(identity(signer, options.pop("did", None)), did(audience), user, **options)


def extended(first):
    return chain.extend(first, identity("hotels"), did("rooms"), now=first.expires - 1).text


LIES_OF_ONE_RECEIPT = {
    "`user` is not": lambda trip: trip.rooms.receive.update(user=BOB),
    "`user` is not that": lambda trip: (
        trip.rooms.receive.pop("via"),
        trip.rooms.receive.update(user="0x" + "ab" * 20, grant="nonce"),
    ),
    "`via` is not": lambda trip: trip.rooms.receive.update(via=[did("hotels")]),
    "`txn` is not that of the signed call": lambda trip: trip.rooms.receive.update(txn="other"),
    "changed, cut or moved": lambda trip: trip.rooms.receive.update(user_chain=afresh(trip).text),
    "link 1 is unusable": lambda trip: trip.rooms.receive.update(user_chain=7),
    "link 1 was not signed": lambda trip: resigned(
        trip.rooms, extended(afresh(trip, "stranger", "hotels", did=did("travel")))
    ),
    "had expired": lambda trip: resigned(trip.rooms, afresh(trip, now=NOW - 99, expires=NOW - 30).text),
}
LIES_OF_A_TREE = {
    "another user than": lambda trip: (
        trip.rooms.receive.pop("user_chain"),
        trip.rooms.receive.update(user=BOB),
    ),
    "does not extend": lambda trip: resigned(trip.rooms, afresh(trip).text),
    "chain does not extend": lambda trip: resigned(trip.rooms, extended(afresh(trip, "travel", "hotels"))),
    "user is not that of the call": lambda trip: resigned(trip.rooms, afresh(trip, user=BOB).text),
    "`txn` is not that of the call": lambda trip: resigned(trip.rooms, afresh(trip, txn="other").text),
}


@pytest.mark.parametrize("cause", LIES_OF_ONE_RECEIPT | LIES_OF_A_TREE)
def test_a_lie_is_marked_in_its_tree(world, trip, cause):
    (LIES_OF_ONE_RECEIPT | LIES_OF_A_TREE)[cause](trip)

    result = run("trace", *world.export(), code=1)

    assert any("FALSE: hotels -> rooms" in line and cause in line for line in result.stdout.splitlines())
    assert "the receipts of 1 call are false" in result.stderr
    verdict = run("verify", *world.export("rooms"), code=int(cause in LIES_OF_ONE_RECEIPT))
    assert (cause in verdict.stderr) == (cause in LIES_OF_ONE_RECEIPT)


def test_two_answers_to_one_call_are_false_unless_one_is_unsigned_or_a_replay(world, trip):
    replay = trip.flights.receive | {"outcome": "REPLAYED", "answer_hash": "refusal"}
    del replay["answer_proof"], trip.hotels.send["answer_proof"]
    world.receipts["flights"].append((NOW * 1000 + 99, replay))
    trip.hotels.send.update(status=502, answer_hash="a balancer's")
    assert "flights refused 1 replay" in run("trace", *world.export()).stdout

    del trip.rooms.receive["answer_proof"]
    trip.rooms.receive["answer_hash"] = "other"
    assert "recorded a different `answer_hash`" in run("trace", *world.export(), code=1).stdout


def test_a_wallet_is_found_in_any_letter_case_and_is_never_proved(world):
    world.call("travel", "hotels").receive.update(user="0x" + "Ab" * 20, grant="nonce")

    assert shapes(*world.export(), "--user", "0x" + "aB" * 20) == [["travel>hotels word"]]


def test_a_did_web_is_checked_with_a_key_that_is_stated_or_pinned(tmp_path):
    world = World(tmp_path, travel="did:web:travel.example")
    trip_of(world)
    pins = "--signer", did("rooms"), "--signer", world.identity("travel").kid

    alone, together = run("trace", *world.export("rooms")), run("trace", *world.export())

    assert "a signature of did:web:travel.example went unchecked" in alone.stdout
    assert "call proved; user on the word of rooms" in alone.stdout
    assert f"for {ALICE}, by an unchecked chain" in alone.stdout
    assert "3 proved" in together.stdout
    assert "is as the export states it" in together.stderr
    assert "1 proved" in run("trace", *world.export("rooms"), *pins).stdout


def test_a_changed_file_fails_and_a_pipe_is_read(world, trip):
    travel, *others = world.export()

    assert shapes(*others, travel) == [WHOLE]
    assert "3 proved" in run("trace", "-", *others, "--user", ALICE, input=travel.read_bytes()).stdout
    changed = travel.read_bytes().replace(b"#alice", b"#bob", 1)
    assert "FAILED: -, line 3" in run("trace", "-", input=changed, code=1).stderr


def test_the_store_is_verified_too(world, trip, tmp_path):
    side = Side(tmp_path, "hotels", 2)
    side.signer = identity("hotels")  # The config no longer has this key.
    side.record(trip.hotels.receive, trip.rooms.send)
    assert shapes("-c", side.config, "--user", ALICE) == [["travel>hotels proved", " hotels>rooms proved"]]

    store = tmp_path / "hotels.db"
    store.write_bytes(store.read_bytes().replace(b"completed", b"cancelled"))
    assert "in the store, receipt 2" in side.run("trace", code=1).stderr


def test_whatever_a_party_wrote_stays_text(world, trip):
    text = "\x1b]0;x\x07\r\n\x9b2J\u202e"
    honest = copy.deepcopy(trip.rooms.send)
    junk = [text, f"jwt:{text}#{text}", *(each for each in JUNK[:5] + JUNK[8:10]), [text], {"a": 1}]
    for number, (name, value) in enumerate((name, value) for name in (*honest, "peer") for value in junk):
        world.receipts["hotels"].append((NOW * 1000 + 99, honest | {"request_id": str(number), name: value}))
        world.receipts["rooms"].append((NOW * 1000 + 99, {"callee": did("rooms"), name: value}))

    for style in [], ["--json"]:
        result = run("trace", *world.export(), *style, code=1, color=True)
        assert result.output.replace("\n", "").isprintable()
        assert "FAILED: the receipts of" in result.stderr


def test_a_long_line_of_calls_is_drawn_and_too_many_are_refused(world, monkeypatch):
    call = None
    for _ in range(15):
        call = world.call("travel", "travel", call)
    assert "(14 deep) └─ travel -> travel" in run("trace", *world.export()).stdout

    monkeypatch.setattr(search, "MAX_RECEIPTS", 29)
    assert "Narrow it with --txn" in run("trace", *world.export(), code=2).stderr
    assert "No receipts match" in run("trace", *world.export(), "--user", BOB, code=1).stderr


def test_lists_and_timelines_show_the_user(world, trip, tmp_path):
    side = Side(tmp_path, "hotels", 2)
    long = f"jwt:https://login.example/{'x' * 90}#carol"
    side.record(trip.hotels.receive | {"task": "t"}, trip_of(world, long).hotels.receive)

    assert side.run("list", "--txn", trip.txn).stdout.splitlines()[1].endswith(ALICE)
    assert side.run("list", "--user", long).stdout.endswith("x#carol\n")
    assert side.run("replay", "--task", "t").stdout.splitlines()[1].endswith(ALICE)


@pytest.mark.parametrize(
    ("arrived", "code", "remark"),
    [({"messages": 2, "hash": "other"}, 1, "FALSE"), ({"messages": 1, "hash": "first"}, 0, "Note")],
)
def test_a_websocket_that_was_changed_is_false_and_one_that_broke_is_not(world, arrived, code, remark):
    call, sent = world.call("travel", "hotels"), {"messages": 2, "hash": "both"}
    for receipt, chain_of_caller in zip(call, (sent, arrived), strict=True):
        closed = receipt | {"part": "close", "websocket": {"caller": chain_of_caller, "service": sent}}
        del closed["answer_proof"]
        world.receipts[receipt["agent"]].append((NOW * 1000 + 99, closed))

    assert f"{remark}: travel -> hotels: on its WebSocket" in run("trace", *world.export(), code=code).stdout


def without(receipt, *names):
    return {name: value for name, value in receipt.items() if name not in names}


def test_a_stranger_cannot_piece_a_proved_call_together(world, trip):
    """It signs a call of its own, and shows the answer to another's in a second receipt."""
    covered = {"target": "?", "ver": "1.0", "ext": "", "body": trip.rooms.send["request_hash"]}
    own = proof.redacted_copy(proof.sign_call(identity("stranger"), did("rooms"), covered, NOW, redact=True))
    answer = without(trip.rooms.send, "call_proof", "user_chain", "user", "via", "parent")
    answer["caller"] = did("stranger")
    call = without(answer, "answer_proof") | {"redacted_proof": own}
    world.receipts["stranger"] = [(NOW * 1000, call), (NOW * 1000, answer)]

    assert shapes(*world.export("stranger")) == [["stranger>rooms word"]]


def test_a_receiver_cannot_prove_a_user_with_the_chain_of_another_call(world, trip):
    plain = world.call("travel", "hotels", txn=trip.txn).receive
    borrowed = {name: trip.hotels.receive[name] for name in ("user_chain", "user", "via")}
    world.receipts["hotels"] = [
        (NOW * 1000, plain),
        (NOW * 1000, without(plain, "call_proof", "answer_proof") | borrowed),
    ]

    assert shapes(*world.export("hotels")) == [["travel>hotels word"]]


def test_an_envelope_does_not_prove_whom_it_was_sent_to(world):
    parts = envelope.parts_digest([{"text": "for hotels"}])
    signed = envelope.sign(identity("travel"), "m1", parts, NOW * 1000)
    evidence = envelope_evidence(signed, signed.signed_text(parts))
    for receipt in world.call("travel", "rooms"):
        claims = proof.answer_claims(evidence["call"], 200, receipt["answer_hash"])
        receipt.update(evidence, answer_proof=proof.sign_reply(identity("rooms"), proof.ANSWER, claims, NOW))
        del receipt["call_proof"]

    assert shapes(*world.export("rooms")) == [["travel>rooms word"]]
    assert shapes(*world.export()) == [["travel>rooms proved"]]


def test_a_party_cannot_hide_that_a_call_was_for_a_user(world, trip):
    for receipt in trip.rooms:
        del receipt["user_chain"], receipt["user"], receipt["via"]

    assert (
        "lacks the chain that its signed call names" in run("trace", *world.export("hotels"), code=1).stdout
    )
    assert "signed with a chain that no receipt here holds" in run("trace", *world.export("rooms")).stdout


@pytest.mark.parametrize("delay", [-99, 99])
def test_a_copy_that_was_turned_away_does_not_stand_for_the_call(world, trip, delay):
    """A relay sends the call again without its chain, which is refused before any check for a replay."""
    refusal = {"outcome": "USER_INVALID", "status": 403, "answer_hash": "refusal"}
    copied = without(trip.hotels.receive, "answer_proof", "user_chain", "user", "via") | refusal
    world.receipts["hotels"].append((NOW * 1000 + delay, copied))
    world.receipts["hotels"].sort(key=lambda each: each[0])

    (tree,) = records(run("trace", "--json", *world.export()))

    call = tree["calls"][1]
    assert (call["verdict"], call["outcome"], call["user"]) == ("proved", "ANSWERED", ALICE)
    assert call["notes"] == [f"{did('hotels')} refused 1 replay of it"]
