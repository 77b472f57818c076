-- One row is a listed parcel, in worklist order, with its most confident prediction.
select distinct on (parcel_index) predicted, round(confidence, 4) as predicted_confidence
from parcel_keys
left join evidence_rows using (key)
order by parcel_index, confidence desc nulls last, predicted
