-- Makes copies :first to :last of the resources that were written through the API, without their search-index rows.
-- That is enough for read, _history and _lastUpdated, and thousands of times faster than writing them.
--
-- In each 40 copies, the first 10 share one timestamp, which for the 800 Observations in a copy is a tie of 8,000.
-- The others are scattered over the three years before that.
CREATE FUNCTION pg_temp.moment(id bigint, k bigint) RETURNS timestamp LANGUAGE sql AS $$
  SELECT timestamp '2026-06-01' - CASE WHEN k % 40 < 10 THEN k / 40 * interval '7 days'
    ELSE abs(hashint8(id * 10000 + k)::bigint) * 44 * interval '1 millisecond' END $$;

CREATE TEMP TABLE r AS SELECT h.*, k FROM hfj_resource h, generate_series(:first::bigint, :last) k WHERE fhir_id LIKE 'seed-%';
UPDATE r SET res_id = res_id + (k + 1) * 1000000, fhir_id = 'c' || k || '-' || substr(fhir_id, 6),
  res_published = pg_temp.moment(res_id, k), res_updated = pg_temp.moment(res_id, k), res_deleted_at = NULL, res_ver = 1;
ALTER TABLE r DROP COLUMN k;
INSERT INTO hfj_resource SELECT * FROM r ORDER BY res_updated, res_id;

CREATE TEMP TABLE v AS SELECT h.*, k FROM hfj_res_ver h, generate_series(:first::bigint, :last) k
  WHERE res_ver = 1 AND res_id IN (SELECT res_id FROM hfj_resource WHERE fhir_id LIKE 'seed-%');
UPDATE v SET pid = pid + (k + 1) * 1000000, res_id = res_id + (k + 1) * 1000000,
  res_published = pg_temp.moment(res_id, k), res_updated = pg_temp.moment(res_id, k);
ALTER TABLE v DROP COLUMN k;
INSERT INTO hfj_res_ver SELECT * FROM v ORDER BY res_updated, res_id;
