-- One row is a listed parcel, in worklist order, with its case type and the building that decides it: the oldest that
-- is not a farm building (use group 21), or else the oldest. A site record counts only on a lot without a building.
-- The register covers a town (읍면동, the first 8 digits of the PNU) if it has a building there.
with covered_towns as (
    select distinct left(pnu, 8) as town from evidence_rows where kind = 'building'
),

date_parts as (
    select
        *,
        regexp_extract(
            approval_text,
            -- Without separators, 5 or 7 digits are ambiguous after the year.
            '^(1[89]\d\d|20\d\d)(?:(\d\d)(\d\d)?(?:$|\D)|\D+(\d\d?)(?:\D+(\d\d?))?)?',
            ['year', 'month', 'day', 'separated_month', 'separated_day']
        ) as parts,
        nullif(parts['year'], '') as approval_year,
        concat(approval_year, '-', lpad(parts['month'] || parts['separated_month'], 2, '0')) as year_month,
        concat(year_month, '-', lpad(parts['day'] || parts['separated_day'], 2, '0')) as full_date
    from lot_buildings
),

described as (
    select
        *,
        case
            when approval_year is null then null
            when try_strptime(full_date, '%Y-%m-%d') is not null then full_date
            when try_strptime(year_month, '%Y-%m') is not null then year_month
            else approval_year
        end as approved_on,
        coalesce(starts_with(use_code, '21'), false) as is_farm_building,
        bool_or(has_violation) over (partition by pnu) as has_building_violation
    from date_parts
),

deciding as (
    select distinct on (pnu) *
    from described
    order by
        pnu, kind nulls last, is_farm_building, approved_on nulls last, main_pnu nulls first,
        use_code, use_name
)

select
    case
        when not list_contains($built_uses::varchar[], coalesce(land_use, '')) then null
        when pnu is null then if(town is null, null, 'no_building_record')
        when is_farm_building and list_contains($farmland_categories::varchar[], category) then 'farm_facility'
        when approval_year < '1973' then 'built_before_1973'
        else 'registered_building'
    end as case_type,
    coalesce(use_name, use_code) as building_use,
    approved_on as building_approved_on,
    main_pnu as building_main_lot,
    has_building_violation,
    case_type is null and list_contains($built_uses::varchar[], land_use) as is_uncovered
from parcels
join official_classes using (source, target)
left join deciding on pnu = key
left join covered_towns on town = left(key, 8)
order by parcel_index
