"""The English and Korean headings and outcome labels of a field sheet."""

from typing import Literal

from parcelwalk.io.read.name_lookup import normalize_name
from parcelwalk.schemas.inspections import OUTCOMES

type Language = Literal["en", "ko"]

LANGUAGES: tuple[Language, ...] = ("en", "ko")
KEY_BACKUP_PREFIX = "id:"

OUTCOME_LABELS: dict[Language, dict[str, str]] = {
    "en": {outcome: outcome for outcome in OUTCOMES},
    "ko": {"confirmed": "불일치 확인", "dismissed": "이상 없음", "revisit": "재조사"},
}
_KOREAN_SYNONYMS = {"불일치": "confirmed", "적법": "dismissed", "기각": "dismissed", "재방문": "revisit"}
_OUTCOME_BY_SPELLING = _KOREAN_SYNONYMS | {
    normalize_name(label): outcome for labels in OUTCOME_LABELS.values() for outcome, label in labels.items()
}

_KOREAN_HEADINGS = {
    "key": "고유번호",
    "source": "원자료 코드",
    "target": "대조자료 코드",
    "source_label": "원자료 분류",
    "target_label": "대조자료 분류",
    "expected": "예상 분류",
    "priority": "우선순위",
    "score": "불일치 확률",
    "reason": "선정 사유",
    "area_m2": "면적(㎡)",
    "weight": "가중치",
    "share": "면적 비율",
    "part_count": "해당 부분 수",
    "district": "시군구 코드",
    "district_name": "시군구",
    "case_type": "사례 유형",
    "building_use": "건축물 주용도",
    "building_approved_on": "사용승인일",
    "building_main_lot": "대표 필지",
    "has_building_violation": "위반건축물 여부",
    "planning_zones": "용도지역·지구",
    "predicted": "예측 분류",
    "predicted_confidence": "예측 신뢰도",
    "predicted_share": "예측 분류 비율",
    "status": "상태",
    "cause": "변동 원인",
    "listed_on": "최초 등재일",
    "previous_source": "이전 원자료 코드",
    "previous_target": "이전 대조자료 코드",
    "is_inspected": "조사 완료 여부",
    "rank": "순위",
    "doubt": "의심도",
    "stratum": "표본층",
    "map_class": "등록 분류",
    "reference_class": "실제 분류",
    "longitude": "경도",
    "latitude": "위도",
    "map_url": "지도",
    "last_outcome": "이전 조사결과",
    "outcome": "조사결과",
    "inspected_on": "조사일",
    "inspector": "조사자",
    "note": "비고",
    "key_backup": "고유번호 사본",
    "mismatches": "필지 수",
    "Mismatches": "조사 대상",
    "Sample": "표본",
    "By pair": "분류 조합별",
}


def get_heading(name: str, language: Language) -> str:
    """Return the heading of the column or sheet `name` in `language`. A name without a translation is unchanged."""
    return _KOREAN_HEADINGS.get(name, name) if language == "ko" else name


def parse_outcome(text: str) -> str | None:
    """Return the outcome that `text` names in either language, ignoring case and spacing, or None.

    >>> parse_outcome("Confirmed"), parse_outcome("이상없음"), parse_outcome("ok")
    ('confirmed', 'dismissed', None)
    """
    return _OUTCOME_BY_SPELLING.get(normalize_name(text))
