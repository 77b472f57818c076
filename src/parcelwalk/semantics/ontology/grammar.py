"""Dependency-parse rules that determine where an action occurs and whether it is prohibited there."""

from collections.abc import Iterator

from parcelwalk.semantics.language.tagging import Span, Token


def split_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PROHIBITION_WORDS = split_word_set(
    "avoid ban bar disallow forbid illegal offence offense outlaw prevent prohibit prohibited prohibition refrain "
    "unlawful violation"
)
_PERMISSION_WORDS = split_word_set(
    "allow allowed authorise authorize entitle lawful legal permissible permit permitted"
)
_NEGATION_TRANSPARENT_WORDS = _PERMISSION_WORDS | split_word_set(
    "anyone attempt be cause continue let person place start suitable try"
)
"""Words whose negation extends to their complement: `not allowed to park`, `do not attempt to cross`."""

LIGHT_VERBS = (
    _PROHIBITION_WORDS
    | _PERMISSION_WORDS
    | split_word_set(
        "apply attempt be become begin can cause come consider continue do ensure fail find follow get give happen "
        "have help include indicate intend involve keep know let locate make may mean must need occur provide put "
        "receive remain remember require say see seem shall should show take tell think try want will wish"
    )
)
"""Modal, deontic and light verbs, which are never selected as actions."""

_LOCATIVE_PREPOSITIONS = split_word_set(
    "across along at in inside into near on onto over through throughout upon within"
)
_EXCLUSION_PREPOSITIONS = split_word_set("off outside without")
_EXCEPTION_MARKERS = split_word_set("except unless")
_SUBORDINATORS = split_word_set("because if unless until when where whether")
_NEGATION_WORDS = split_word_set("n't neither never no nobody none nor not")
_SUBJECT_RELATIONS = split_word_set("nsubj nsubjpass csubj csubjpass")
_COMPLEMENT_RELATIONS = split_word_set("acomp attr ccomp dobj oprd pcomp pobj prep xcomp acl")


def is_gerund(token: Token) -> bool:
    """Return True for a gerund tagged as a noun (`Camping is prohibited`), but not `a crossing` or `parking space`."""
    has_no_determiner = not any(child.dep_ in {"det", "poss"} and child.lower_ != "no" for child in token.children)
    return bool(token.lower_.endswith("ing") and has_no_determiner and token.dep_ not in {"compound", "amod"})


def is_mistagged_verb(token: Token) -> bool:
    """Return True for a bare noun in a verb position: `must not swim, fish or camp`, `permitted to camp`."""
    if token.tag_ != "NN" or token.dep_ == "compound" or any(word.dep_ not in {"neg", "aux"} for word in token.lefts):
        return False
    preceding_tokens = token.doc[max(token.i - 8, 0) : token.i]
    if not len(preceding_tokens) or preceding_tokens[-1].text in {";", ":", "."}:
        return token.i + 1 < len(token.doc) and token.nbor().lower_ in _LOCATIVE_PREPOSITIONS
    if preceding_tokens[-1].lower_ == "to":
        return any(word.lemma_.lower() in _PERMISSION_WORDS | _PROHIBITION_WORDS for word in preceding_tokens)
    return preceding_tokens[-1].tag_ == "MD" or _find_list_initial_verb(token) is not None


def _find_list_initial_verb(token: Token) -> Token | None:
    """Return the verb that starts the single-word list containing `token`, as in `swim, fish or camp`, or None."""
    while token.i > 1 and token.nbor(-1).lower_ in {",", "or", "and", "nor"}:
        token = token.nbor(-3 if token.i > 2 and token.nbor(-2).text == "," else -2)
        if token.tag_ == "VB":
            return token
    return None


def _find_first_conjunct(token: Token) -> Token:
    while token.dep_ in {"conj", "appos"} and token.head.pos_ in {"NOUN", "PROPN"}:
        token = token.head
    return token


def is_locative(noun: Token) -> bool:
    """Return True if `noun` is the object of a locative preposition such as `in`, `on` or `at`."""
    first_conjunct = _find_first_conjunct(noun)
    return bool(first_conjunct.dep_ == "pobj" and first_conjunct.head.lower_ in _LOCATIVE_PREPOSITIONS)


def _is_negated(token: Token) -> bool:
    """Return True if `token` has a `not` or `never`, or a negative subject or object such as `no person`."""
    for child in token.children:
        if child.lower_ in _NEGATION_WORDS and child.dep_ != "cc":
            if child.nbor(child.i + 1 < len(child.doc)).lower_ != "only":
                return True
        elif child.dep_ in {"aux", "auxpass"} and any(word.dep_ == "neg" for word in child.children):
            return True
        elif child.dep_ in _SUBJECT_RELATIONS or (child.dep_ == "attr" and token.lemma_ == "be"):
            if any(word.lower_ in _NEGATION_WORDS and word.dep_ != "cc" for word in child.children):
                return True
        elif child.lower_ in {"at", "under"} and any(word.lower_ == "no" for word in child.subtree):
            return True
    return False


def _is_coordinated_verb(token: Token) -> bool:
    """Return True if `token` shares the subject and auxiliary of its head, like `park` in `must not stop or park`."""
    if token.dep_ != "conj" or any(child.dep_ in {"aux", "nsubj", "nsubjpass"} for child in token.children):
        return False
    intervening_words = {word.lower_ for word in token.doc[token.head.i : token.i] if word.head == token.head}
    return not intervening_words & {"but", ";", "so", "instead", "-", "–"}


def _is_prohibition_predicate(token: Token) -> bool:
    """Return True for a predicate such as `is prohibited`, `is illegal`, `is an offence`, `is closed to` or `avoid`."""
    complements = (child for child in token.children if token.lemma_ == "be" and child.dep_ in {"acomp", "attr"})
    words = (token, *complements)
    is_closed = any(word.lower_ == "closed" and "to" in {child.lower_ for child in word.rights} for word in words)
    return is_closed or any(word.lemma_.lower() in _PROHIBITION_WORDS for word in words)


def is_forbidden(token: Token) -> bool:
    """Return True if the sentence prohibits the action or entity that `token` denotes."""
    return _is_negated(token) or _is_prohibited_by_ancestor(token)


def is_subject_prohibited(verb: Token) -> bool:
    """Return True if `verb` excludes its subject: `cyclists are prohibited`, `cyclists must not use`."""
    return _is_prohibition_predicate(verb) != is_forbidden(verb)


def _is_prohibited_by_ancestor(token: Token) -> bool:
    """Return True if a governor of `token`, or a verb coordinated with it, puts it in the scope of a prohibition."""
    head = token.head
    if token.tag_ == "NN" and (initial_verb := _find_list_initial_verb(token)) is not None:
        return is_forbidden(initial_verb) if not token.is_ancestor(initial_verb) else False
    if token.i and token.nbor(-1).text == ";":
        return False
    if _is_coordinated_verb(token):
        return is_forbidden(head)
    is_subject = token.dep_ in _SUBJECT_RELATIONS
    if head == token or not (is_subject or token.dep_ in _COMPLEMENT_RELATIONS or _is_infinitive(token)):
        return False
    if _is_prohibition_predicate(head):
        predicate = head.head if head.dep_ in {"acomp", "attr"} else head
        return not (is_forbidden(predicate) or _is_negated(head))
    if head.pos_ == "ADP":
        return head.lower_ in {"from", "for", "of", "to"} and _is_prohibited_by_ancestor(head)
    if head.lemma_.lower() in _NEGATION_TRANSPARENT_WORDS or (is_subject and head.lemma_ in {"take", "occur"}):
        return is_forbidden(head)
    return False


def _is_infinitive(token: Token) -> bool:
    return token.dep_ in {"advcl", "relcl"} and any(child.tag_ == "TO" for child in token.children)


def is_negated_condition(verb: Token) -> bool:
    """Return True for a negated subordinate clause such as `if you have not stopped`, which is not a prohibition."""
    markers = (child.lower_ for child in verb.children if child.dep_ in {"mark", "advmod"})
    return verb.dep_ == "advcl" and _is_negated(verb) and not _SUBORDINATORS.isdisjoint(markers)


def is_prohibition_lead_in(lead_in: Span) -> bool:
    """Return True for a list lead-in such as `The following are prohibited:` or `The following are not allowed:`."""
    lemmas = {token.lemma_.lower() for token in lead_in}
    return bool(lemmas & _PROHIBITION_WORDS) != bool(lemmas & _NEGATION_WORDS)


def is_excepted(location: Token, action: Token) -> bool:
    """Return True if `location` is an exception to the rule on `action`: `except in a bay`, `but not in the river`."""
    words = [word.lower_ for word in location.doc[min(action.i, location.i) : location.i] if word.i > action.i][-12:]
    for index in reversed(range(len(words))):
        word, next_word = words[index], "".join(words[index + 1 : index + 2])
        if word == ";" or word in _SUBORDINATORS - _EXCEPTION_MARKERS:
            break
        if (
            word in _EXCEPTION_MARKERS
            or (word, next_word) == ("other", "than")
            or (word == "not" and next_word in _LOCATIVE_PREPOSITIONS)
        ):
            return True
    return False


def is_excluded_location(location: Token) -> bool:
    """Return True if the action occurs away from `location`: `off the road`, `without a footpath`."""
    first_conjunct = _find_first_conjunct(location)
    return bool(first_conjunct.dep_ == "pobj" and first_conjunct.head.lower_ in _EXCLUSION_PREPOSITIONS)


def iter_governors(location: Token) -> Iterator[Token]:
    """Yield the ancestors of `location` up to its clause's verb, then the words that share that verb's location."""
    for ancestor in location.ancestors:
        yield ancestor
        if (ancestor.pos_ in {"VERB", "AUX"} and ancestor.dep_ not in {"amod", "compound"}) or is_mistagged_verb(
            ancestor
        ):
            yield from _iter_coordinated_words(ancestor, location)
            return


def _iter_coordinated_words(verb: Token, location: Token) -> Iterator[Token]:
    if verb.lemma_.lower() in LIGHT_VERBS:  # `Camping and fishing are not allowed on the beach`
        for child in verb.children:
            if child.dep_ in _SUBJECT_RELATIONS | {"xcomp", "attr", "agent", "dobj"} and not child.is_ancestor(
                location
            ):
                yield from (child, *child.conjuncts)
    for conjunct in verb.conjuncts:  # `stop or park on the road`
        has_location = any(is_locative(word) for child in conjunct.children for word in child.children)
        if (
            abs(conjunct.i - verb.i) <= 6
            and not has_location
            and not any(child.dep_ == "dobj" for child in conjunct.children)
        ):
            yield conjunct


def find_governing_verb(person: Token) -> Token | None:
    """Return the verb of which `person` is the subject, agent or object, or None."""
    first_conjunct = _find_first_conjunct(person)
    if first_conjunct.dep_ == "pobj" and first_conjunct.head.lower_ in {"by", "to", "for"}:
        return first_conjunct.head.head
    for ancestor in person.ancestors:  # `person` may be deep in a coordinated list of agents
        if ancestor.dep_ == "agent":
            return ancestor.head
    return first_conjunct.head if first_conjunct.dep_ in _SUBJECT_RELATIONS | {"dobj"} else None
