-- One row is a building or site record on a listed lot, directly or as a further lot.
-- A further lot has the building with its record id and main lot. If there is none, it has the records of its main lot.
with records as not materialized (
    select * from evidence_rows where kind in ('building', 'site')
),

further_lots as (
    select distinct pnu, main_pnu, record_id
    from evidence_rows
    where kind = 'further_lot' and pnu in (select key from parcels)
),

inherited as (
    select further_lots.pnu, further_lots.main_pnu, records.* exclude (pnu, main_pnu)
    from further_lots
    left join records on records.pnu = further_lots.main_pnu
    qualify rank() over (
        partition by further_lots.pnu, further_lots.main_pnu, further_lots.record_id
        order by coalesce(records.record_id = further_lots.record_id and records.kind = 'building', false) desc
    ) = 1
)

select * from records where pnu in (select key from parcels)
union all by name
select * from inherited
