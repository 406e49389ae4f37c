-- pg_dump --no-owner --inserts of a database that the release with schema 1 (ed4ff3d) wrote: a sweep of 30 blood
-- pressures into the views bp and old, an erasure of Patient/p3, and a pause. Never edit it.

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA operator;

CREATE FUNCTION operator.compare_1(_ids text[], _versions bigint[], _times timestamp with time zone[], _deleted boolean[], _retracted boolean[], _patients text[], _failures text[], _writes bigint[], _rows json, _repair boolean, OUT _accepted text[], OUT _suspect text[], OUT _erased text[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    _blocked text[];
    _hidden text[];
    _replaced text[];
    _whole boolean;
BEGIN
    SELECT * INTO _blocked, _hidden FROM operator.suppressed('Observation', _ids, _patients);
    _erased := _blocked || _hidden;

    _accepted := ARRAY(
        SELECT i.id FROM unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes) LEFT JOIN LATERAL (SELECT * FROM operator.versions_1 WHERE resource_id = i.id OFFSET 0) v ON true
        WHERE i.id <> ALL (_blocked) AND CASE WHEN i.id = ANY (_hidden) THEN v.hidden IS FALSE ELSE
            (i.version, i.last_updated, false, false, i.retracted, i.patients, i.failure) IS DISTINCT FROM
            (v.version, v.last_updated, v.deleted, v.hidden, v.retracted, array_to_string(v.patients, ' '), coalesce(v.failure, '')) END
        UNION
        SELECT id FROM (
            SELECT r.resource_id COLLATE "C", ROW(r."patient_id", r."effective", r."systolic", r."diastolic")::text COLLATE "C", 1 FROM json_to_recordset(_rows) AS r (resource_id text, "patient_id" text, "effective" text, "systolic" numeric, "diastolic" numeric) WHERE r.resource_id <> ALL (_erased)
            UNION ALL
            SELECT r.resource_id, ROW(r."patient_id", r."effective", r."systolic", r."diastolic")::text COLLATE "C", -1 FROM "public"."bp" r WHERE r.resource_id = ANY (_ids)
        ) sides (id, cells, side) GROUP BY id, cells HAVING sum(side) <> 0);
END $$;

CREATE FUNCTION operator.compare_2(_ids text[], _versions bigint[], _times timestamp with time zone[], _deleted boolean[], _retracted boolean[], _patients text[], _failures text[], _writes bigint[], _rows json, _repair boolean, OUT _accepted text[], OUT _suspect text[], OUT _erased text[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    _blocked text[];
    _hidden text[];
    _replaced text[];
    _whole boolean;
BEGIN
    SELECT * INTO _blocked, _hidden FROM operator.suppressed('Observation', _ids, _patients);
    _erased := _blocked || _hidden;

    _accepted := ARRAY(
        SELECT i.id FROM unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes) LEFT JOIN LATERAL (SELECT * FROM operator.versions_2 WHERE resource_id = i.id OFFSET 0) v ON true
        WHERE i.id <> ALL (_blocked) AND CASE WHEN i.id = ANY (_hidden) THEN v.hidden IS FALSE ELSE
            (i.version, i.last_updated, false, false, i.retracted, i.patients, i.failure) IS DISTINCT FROM
            (v.version, v.last_updated, v.deleted, v.hidden, v.retracted, array_to_string(v.patients, ' '), coalesce(v.failure, '')) END
        UNION
        SELECT id FROM (
            SELECT r.resource_id COLLATE "C", ROW(r."patient_id", r."effective", r."systolic", r."diastolic")::text COLLATE "C", 1 FROM json_to_recordset(_rows) AS r (resource_id text, "patient_id" text, "effective" text, "systolic" numeric, "diastolic" numeric) WHERE r.resource_id <> ALL (_erased)
            UNION ALL
            SELECT r.resource_id, ROW(r."patient_id", r."effective", r."systolic", r."diastolic")::text COLLATE "C", -1 FROM "public"."old" r WHERE r.resource_id = ANY (_ids)
        ) sides (id, cells, side) GROUP BY id, cells HAVING sum(side) <> 0);
END $$;

CREATE FUNCTION operator.digest(resource_type text, id text) RETURNS bytea
    LANGUAGE sql STABLE
    AS $$ SELECT sha256(convert_to(resource_type || '/' || id, 'UTF8')) $$;

CREATE FUNCTION operator.suppressed(resource_type text, ids text[], patients text[], OUT blocked text[], OUT hidden text[]) RETURNS record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    blocked := '{}';
    hidden := '{}';
    IF EXISTS (SELECT FROM operator.erased) THEN
        blocked := ARRAY(SELECT i.id FROM unnest(ids) i (id) JOIN operator.erased e ON e.digest = operator.digest(resource_type, i.id));
        hidden := ARRAY(
            SELECT DISTINCT i.id FROM unnest(ids, patients) i (id, refs), unnest(string_to_array(i.refs, ' ')) p (id)
            JOIN operator.erased e ON e.digest = operator.digest('Patient', p.id));
    END IF;
END $$;

CREATE FUNCTION operator.write_1(_ids text[], _versions bigint[], _times timestamp with time zone[], _deleted boolean[], _retracted boolean[], _patients text[], _failures text[], _writes bigint[], _rows json, _repair boolean, OUT _accepted text[], OUT _suspect text[], OUT _erased text[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    _blocked text[];
    _hidden text[];
    _replaced text[];
    _whole boolean;
BEGIN
    SELECT * INTO _blocked, _hidden FROM operator.suppressed('Observation', _ids, _patients);
    _erased := _blocked || _hidden;

    WITH written AS (
        INSERT INTO operator.versions_1 AS v (resource_id, version, writes, last_updated, deleted, retracted, hidden, patients, failure)
        SELECT i.id, i.version, i.writes + 1, i.last_updated, i.deleted, i.retracted, i.id = ANY (_hidden),
            CASE WHEN i.id <> ALL (_hidden) THEN string_to_array(i.patients, ' ') END,
            CASE WHEN i.id <> ALL (_hidden) THEN nullif(i.failure, '') END
        FROM unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes)
        WHERE i.id <> ALL (_blocked)
        ON CONFLICT (resource_id) DO UPDATE SET
            version = excluded.version, writes = v.writes + 1, processed_at = now(),
            deleted = excluded.deleted, retracted = excluded.retracted, failure = excluded.failure,
            last_updated = CASE WHEN excluded.deleted THEN greatest(v.last_updated, excluded.last_updated) ELSE excluded.last_updated END,
            hidden = CASE WHEN excluded.deleted THEN v.hidden ELSE excluded.hidden END,
            patients = CASE WHEN excluded.deleted THEN v.patients ELSE excluded.patients END
        WHERE CASE WHEN _repair THEN v.writes = excluded.writes - 1
            ELSE v.version < excluded.version AND (excluded.deleted OR v.last_updated <= excluded.last_updated) END
        RETURNING resource_id, writes, hidden
    )
    SELECT array_agg(resource_id) FILTER (WHERE NOT hidden), array_agg(resource_id) FILTER (WHERE writes > 1 OR _repair)
    INTO _accepted, _replaced FROM written;
    _whole := coalesce(cardinality(_accepted), 0) = cardinality(_ids);

    IF _replaced IS NOT NULL THEN
        DELETE FROM "public"."bp" r WHERE r.resource_id = ANY (_replaced);
    END IF;
    IF _accepted IS NOT NULL THEN
        INSERT INTO "public"."bp" (resource_id, "patient_id", "effective", "systolic", "diastolic")
        SELECT * FROM json_to_recordset(_rows) AS r (resource_id text, "patient_id" text, "effective" text, "systolic" numeric, "diastolic" numeric) WHERE _whole OR r.resource_id = ANY (_accepted);
    END IF;
    IF NOT _whole THEN
        _suspect := ARRAY(
            SELECT i.id FROM unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes), LATERAL (SELECT * FROM operator.versions_1 WHERE resource_id = i.id OFFSET 0) v
            WHERE CASE WHEN _repair THEN true WHEN i.deleted THEN NOT v.deleted ELSE i.version > v.version OR i.last_updated > v.last_updated END
            EXCEPT SELECT unnest(_accepted || CASE WHEN _repair THEN _erased END));
    END IF;
END $$;

CREATE FUNCTION operator.write_2(_ids text[], _versions bigint[], _times timestamp with time zone[], _deleted boolean[], _retracted boolean[], _patients text[], _failures text[], _writes bigint[], _rows json, _repair boolean, OUT _accepted text[], OUT _suspect text[], OUT _erased text[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    _blocked text[];
    _hidden text[];
    _replaced text[];
    _whole boolean;
BEGIN
    SELECT * INTO _blocked, _hidden FROM operator.suppressed('Observation', _ids, _patients);
    _erased := _blocked || _hidden;

    WITH written AS (
        INSERT INTO operator.versions_2 AS v (resource_id, version, writes, last_updated, deleted, retracted, hidden, patients, failure)
        SELECT i.id, i.version, i.writes + 1, i.last_updated, i.deleted, i.retracted, i.id = ANY (_hidden),
            CASE WHEN i.id <> ALL (_hidden) THEN string_to_array(i.patients, ' ') END,
            CASE WHEN i.id <> ALL (_hidden) THEN nullif(i.failure, '') END
        FROM unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes)
        WHERE i.id <> ALL (_blocked)
        ON CONFLICT (resource_id) DO UPDATE SET
            version = excluded.version, writes = v.writes + 1, processed_at = now(),
            deleted = excluded.deleted, retracted = excluded.retracted, failure = excluded.failure,
            last_updated = CASE WHEN excluded.deleted THEN greatest(v.last_updated, excluded.last_updated) ELSE excluded.last_updated END,
            hidden = CASE WHEN excluded.deleted THEN v.hidden ELSE excluded.hidden END,
            patients = CASE WHEN excluded.deleted THEN v.patients ELSE excluded.patients END
        WHERE CASE WHEN _repair THEN v.writes = excluded.writes - 1
            ELSE v.version < excluded.version AND (excluded.deleted OR v.last_updated <= excluded.last_updated) END
        RETURNING resource_id, writes, hidden
    )
    SELECT array_agg(resource_id) FILTER (WHERE NOT hidden), array_agg(resource_id) FILTER (WHERE writes > 1 OR _repair)
    INTO _accepted, _replaced FROM written;
    _whole := coalesce(cardinality(_accepted), 0) = cardinality(_ids);

    IF _replaced IS NOT NULL THEN
        DELETE FROM "public"."old" r WHERE r.resource_id = ANY (_replaced);
    END IF;
    IF _accepted IS NOT NULL THEN
        INSERT INTO "public"."old" (resource_id, "patient_id", "effective", "systolic", "diastolic")
        SELECT * FROM json_to_recordset(_rows) AS r (resource_id text, "patient_id" text, "effective" text, "systolic" numeric, "diastolic" numeric) WHERE _whole OR r.resource_id = ANY (_accepted);
    END IF;
    IF NOT _whole THEN
        _suspect := ARRAY(
            SELECT i.id FROM unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes), LATERAL (SELECT * FROM operator.versions_2 WHERE resource_id = i.id OFFSET 0) v
            WHERE CASE WHEN _repair THEN true WHEN i.deleted THEN NOT v.deleted ELSE i.version > v.version OR i.last_updated > v.last_updated END
            EXCEPT SELECT unnest(_accepted || CASE WHEN _repair THEN _erased END));
    END IF;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE operator.audit (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    change json NOT NULL,
    error text NOT NULL
);

ALTER TABLE operator.audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME operator.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE operator.claims (
    plan text NOT NULL,
    claimed_at timestamp with time zone DEFAULT now() NOT NULL,
    settled_at timestamp with time zone
);

CREATE TABLE operator.erased (
    digest bytea NOT NULL
);

CREATE TABLE operator.erasures (
    id bigint NOT NULL,
    erased_at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    subjects integer NOT NULL,
    tables jsonb NOT NULL
);

ALTER TABLE operator.erasures ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME operator.erasures_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE operator.gaps (
    name text NOT NULL,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone
);

CREATE TABLE operator.jobs (
    job text NOT NULL,
    last_run json NOT NULL,
    last_success timestamp with time zone
);

CREATE TABLE operator.leases (
    job text NOT NULL,
    holder text NOT NULL,
    expires timestamp with time zone NOT NULL,
    asked bigint DEFAULT 0 NOT NULL
);

CREATE TABLE operator.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE operator.pauses (
    name text NOT NULL,
    actor text NOT NULL,
    reason text NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL,
    until timestamp with time zone
);

CREATE TABLE operator.runs (
    job text NOT NULL,
    started timestamp with time zone NOT NULL,
    seconds double precision NOT NULL,
    changes integer NOT NULL,
    failed boolean NOT NULL,
    lag double precision NOT NULL
);

CREATE TABLE operator.server (
    one boolean DEFAULT true NOT NULL,
    url text NOT NULL,
    dialect text,
    CONSTRAINT server_one_check CHECK (one)
);

CREATE TABLE operator.sightings (
    name text NOT NULL,
    subscription_id text NOT NULL,
    delivering_at timestamp with time zone NOT NULL
);

CREATE TABLE operator.versions_1 (
    resource_id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    writes bigint NOT NULL,
    last_updated timestamp with time zone NOT NULL,
    processed_at timestamp with time zone DEFAULT now() NOT NULL,
    deleted boolean NOT NULL,
    retracted boolean NOT NULL,
    hidden boolean NOT NULL,
    patients text[] COLLATE pg_catalog."C",
    failure text
);

CREATE TABLE operator.versions_2 (
    resource_id text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    writes bigint NOT NULL,
    last_updated timestamp with time zone NOT NULL,
    processed_at timestamp with time zone DEFAULT now() NOT NULL,
    deleted boolean NOT NULL,
    retracted boolean NOT NULL,
    hidden boolean NOT NULL,
    patients text[] COLLATE pg_catalog."C",
    failure text
);

CREATE TABLE operator.views (
    id integer NOT NULL,
    name text NOT NULL,
    resource_type text NOT NULL,
    hash text NOT NULL,
    definition text NOT NULL,
    state text NOT NULL,
    table_schema text NOT NULL,
    table_name text NOT NULL,
    checkpoint timestamp with time zone,
    loaded_until timestamp with time zone,
    loaded boolean DEFAULT false NOT NULL,
    history_from timestamp with time zone,
    claimed_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT views_state_check CHECK ((state = ANY (ARRAY['building'::text, 'live'::text, 'retired'::text])))
);

ALTER TABLE operator.views ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME operator.views_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.bp (
    resource_id text NOT NULL COLLATE pg_catalog."C",
    patient_id text,
    effective text,
    systolic numeric,
    diastolic numeric
);

CREATE VIEW public.bp_projection AS
 SELECT 'Observation'::text AS resource_type,
    v.resource_id,
    v.version,
    v.deleted,
    v.retracted,
    r.patient_id,
    r.effective,
    r.systolic,
    r.diastolic,
    v.processed_at
   FROM (operator.versions_1 v
     LEFT JOIN public.bp r USING (resource_id))
  WHERE ((NOT v.hidden) AND (v.deleted OR v.retracted OR (r.resource_id IS NOT NULL)));

CREATE TABLE public.old (
    resource_id text NOT NULL COLLATE pg_catalog."C",
    patient_id text,
    effective text,
    systolic numeric,
    diastolic numeric
);

CREATE VIEW public.old_projection AS
 SELECT 'Observation'::text AS resource_type,
    v.resource_id,
    v.version,
    v.deleted,
    v.retracted,
    r.patient_id,
    r.effective,
    r.systolic,
    r.diastolic,
    v.processed_at
   FROM (operator.versions_2 v
     LEFT JOIN public.old r USING (resource_id))
  WHERE ((NOT v.hidden) AND (v.deleted OR v.retracted OR (r.resource_id IS NOT NULL)));

INSERT INTO operator.erased VALUES
	('\x1d9f1b6c101f4556cee101846e880921624cf10d838f4b960c858a65f32ccf8a'),
	('\xbf35ee2b6184c355b51f21051607e69fbce842f8e9821623130b9117dfb6d1e1'),
	('\x3b84ff73ccb01fe176e7647ac747d81e4e9bdca237498c61caa1e11f900a51f8'),
	('\xcd781765c65e2d3c3ac2731b3bc0f8edb8fa9f32d02af887b72981a831540289');

INSERT INTO operator.erasures OVERRIDING SYSTEM VALUE VALUES
	(1, '2027-01-04 11:47:58.225133+00', 'on-call', 1, '[{"rows": 3, "table": "public.bp", "resources": 3}, {"rows": 3, "table": "public.old", "resources": 3}]');

INSERT INTO operator.jobs VALUES
	('sweep', '{"job":"sweep","started":"2027-01-04T11:47:58.170371892Z","seconds":0.032815534,"dryRun":false,"changes":[{"action":"load","subject":"bp"},{"action":"load","subject":"old"}],"problems":[],"views":[{"name":"bp","read":30,"applied":30,"tombstoned":0,"repaired":0,"failed":0},{"name":"old","read":30,"applied":30,"tombstoned":0,"repaired":0,"failed":0}]}', '2027-01-04 11:47:58.170371+00');

INSERT INTO operator.migrations VALUES
	(1, '2027-01-04 11:47:58.15004+00');

INSERT INTO operator.pauses VALUES
	('renew', 'on-call', 'maintenance', '2027-01-04 11:47:58.25523+00', NULL);

INSERT INTO operator.runs VALUES
	('sweep', '2027-01-04 11:47:58.170371+00', 0.032815534, 2, false, 0.032815534);

INSERT INTO operator.server VALUES
	(true, 'http://standin.invalid/fhir', 'hapi');

INSERT INTO operator.versions_1 VALUES
	('o0', 1, 1, '2026-01-01 00:00:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p0}', NULL),
	('o1', 1, 1, '2026-01-01 00:01:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p1}', NULL),
	('o10', 1, 1, '2026-01-01 00:10:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p0}', NULL),
	('o11', 1, 1, '2026-01-01 00:11:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p1}', NULL),
	('o12', 1, 1, '2026-01-01 00:12:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p2}', NULL),
	('o14', 1, 1, '2026-01-01 00:14:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p4}', NULL),
	('o15', 1, 1, '2026-01-01 00:15:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p5}', NULL),
	('o16', 1, 1, '2026-01-01 00:16:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p6}', NULL),
	('o17', 1, 1, '2026-01-01 00:17:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p7}', NULL),
	('o18', 1, 1, '2026-01-01 00:18:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p8}', NULL),
	('o19', 1, 1, '2026-01-01 00:19:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p9}', NULL),
	('o2', 1, 1, '2026-01-01 00:02:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p2}', NULL),
	('o20', 1, 1, '2026-01-01 00:20:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p0}', NULL),
	('o21', 1, 1, '2026-01-01 00:21:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p1}', NULL),
	('o22', 1, 1, '2026-01-01 00:22:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p2}', NULL),
	('o24', 1, 1, '2026-01-01 00:24:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p4}', NULL),
	('o25', 1, 1, '2026-01-01 00:25:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p5}', NULL),
	('o26', 1, 1, '2026-01-01 00:26:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p6}', NULL),
	('o27', 1, 1, '2026-01-01 00:27:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p7}', NULL),
	('o28', 1, 1, '2026-01-01 00:28:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p8}', NULL),
	('o29', 1, 1, '2026-01-01 00:29:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p9}', NULL),
	('o4', 1, 1, '2026-01-01 00:04:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p4}', NULL),
	('o5', 1, 1, '2026-01-01 00:05:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p5}', NULL),
	('o6', 1, 1, '2026-01-01 00:06:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p6}', NULL),
	('o7', 1, 1, '2026-01-01 00:07:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p7}', NULL),
	('o8', 1, 1, '2026-01-01 00:08:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p8}', NULL),
	('o9', 1, 1, '2026-01-01 00:09:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p9}', NULL);

INSERT INTO operator.versions_2 VALUES
	('o0', 1, 1, '2026-01-01 00:00:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p0}', NULL),
	('o1', 1, 1, '2026-01-01 00:01:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p1}', NULL),
	('o10', 1, 1, '2026-01-01 00:10:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p0}', NULL),
	('o11', 1, 1, '2026-01-01 00:11:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p1}', NULL),
	('o12', 1, 1, '2026-01-01 00:12:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p2}', NULL),
	('o14', 1, 1, '2026-01-01 00:14:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p4}', NULL),
	('o15', 1, 1, '2026-01-01 00:15:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p5}', NULL),
	('o16', 1, 1, '2026-01-01 00:16:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p6}', NULL),
	('o17', 1, 1, '2026-01-01 00:17:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p7}', NULL),
	('o18', 1, 1, '2026-01-01 00:18:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p8}', NULL),
	('o19', 1, 1, '2026-01-01 00:19:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p9}', NULL),
	('o2', 1, 1, '2026-01-01 00:02:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p2}', NULL),
	('o20', 1, 1, '2026-01-01 00:20:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p0}', NULL),
	('o21', 1, 1, '2026-01-01 00:21:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p1}', NULL),
	('o22', 1, 1, '2026-01-01 00:22:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p2}', NULL),
	('o24', 1, 1, '2026-01-01 00:24:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p4}', NULL),
	('o25', 1, 1, '2026-01-01 00:25:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p5}', NULL),
	('o26', 1, 1, '2026-01-01 00:26:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p6}', NULL),
	('o27', 1, 1, '2026-01-01 00:27:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p7}', NULL),
	('o28', 1, 1, '2026-01-01 00:28:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p8}', NULL),
	('o29', 1, 1, '2026-01-01 00:29:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p9}', NULL),
	('o4', 1, 1, '2026-01-01 00:04:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p4}', NULL),
	('o5', 1, 1, '2026-01-01 00:05:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p5}', NULL),
	('o6', 1, 1, '2026-01-01 00:06:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p6}', NULL),
	('o7', 1, 1, '2026-01-01 00:07:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p7}', NULL),
	('o8', 1, 1, '2026-01-01 00:08:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p8}', NULL),
	('o9', 1, 1, '2026-01-01 00:09:00+00', '2027-01-04 11:47:58.194317+00', false, false, false, '{p9}', NULL);

INSERT INTO operator.views OVERRIDING SYSTEM VALUE VALUES
	(1, 'bp', 'Observation', '160631b8ec5813146654cce666e9d99758c228b348c284f37c48e96c2bf057b8', '{"name":"bp","resource":"Observation","select":[{"column":[{"collection":false,"name":"patient_id","path":"subject.getReferenceKey(Patient)","type":""},{"collection":false,"name":"effective","path":"(effective.ofType(dateTime) | effective.ofType(instant) | effective.ofType(Period).start)","type":"dateTime"},{"collection":false,"name":"systolic","path":"component.where(code.coding.exists(code = ''8480-6'')).value.ofType(Quantity).value","type":"decimal"},{"collection":false,"name":"diastolic","path":"component.where(code.coding.exists(code = ''8462-4'')).value.ofType(Quantity).value","type":"decimal"}]}],"where":[{"path":"component.code.coding.exists(code = ''8480-6'' or code = ''8462-4'')"}]}', 'live', 'public', 'bp', '2027-01-04 11:47:58.201+00', '2027-01-04 11:47:58.19+00', true, NULL, '2027-01-04 11:47:58.201216+00'),
	(2, 'old', 'Observation', '4fdf668cc148cb4a70094068c324539e6338b02508c452e33f4d9dd349cb531f', '{"name":"old","resource":"Observation","select":[{"column":[{"collection":false,"name":"patient_id","path":"subject.getReferenceKey(Patient)","type":""},{"collection":false,"name":"effective","path":"(effective.ofType(dateTime) | effective.ofType(instant) | effective.ofType(Period).start)","type":"dateTime"},{"collection":false,"name":"systolic","path":"component.where(code.coding.exists(code = ''8480-6'')).value.ofType(Quantity).value","type":"decimal"},{"collection":false,"name":"diastolic","path":"component.where(code.coding.exists(code = ''8462-4'')).value.ofType(Quantity).value","type":"decimal"}]}],"where":[{"path":"component.code.coding.exists(code = ''8480-6'' or code = ''8462-4'')"}]}', 'live', 'public', 'old', '2027-01-04 11:47:58.201+00', '2027-01-04 11:47:58.19+00', true, NULL, '2027-01-04 11:47:58.201216+00');

INSERT INTO public.bp VALUES
	('o0', 'p0', '2026-11-12T08:30:00Z', 120, 80),
	('o1', 'p1', '2026-11-12T08:30:00Z', 120, 80),
	('o10', 'p0', '2026-11-12T08:30:00Z', 120, 80),
	('o11', 'p1', '2026-11-12T08:30:00Z', 120, 80),
	('o12', 'p2', '2026-11-12T08:30:00Z', 120, 80),
	('o14', 'p4', '2026-11-12T08:30:00Z', 120, 80),
	('o15', 'p5', '2026-11-12T08:30:00Z', 120, 80),
	('o16', 'p6', '2026-11-12T08:30:00Z', 120, 80),
	('o17', 'p7', '2026-11-12T08:30:00Z', 120, 80),
	('o18', 'p8', '2026-11-12T08:30:00Z', 120, 80),
	('o19', 'p9', '2026-11-12T08:30:00Z', 120, 80),
	('o2', 'p2', '2026-11-12T08:30:00Z', 120, 80),
	('o20', 'p0', '2026-11-12T08:30:00Z', 120, 80),
	('o21', 'p1', '2026-11-12T08:30:00Z', 120, 80),
	('o22', 'p2', '2026-11-12T08:30:00Z', 120, 80),
	('o24', 'p4', '2026-11-12T08:30:00Z', 120, 80),
	('o25', 'p5', '2026-11-12T08:30:00Z', 120, 80),
	('o26', 'p6', '2026-11-12T08:30:00Z', 120, 80),
	('o27', 'p7', '2026-11-12T08:30:00Z', 120, 80),
	('o28', 'p8', '2026-11-12T08:30:00Z', 120, 80),
	('o29', 'p9', '2026-11-12T08:30:00Z', 120, 80),
	('o4', 'p4', '2026-11-12T08:30:00Z', 120, 80),
	('o5', 'p5', '2026-11-12T08:30:00Z', 120, 80),
	('o6', 'p6', '2026-11-12T08:30:00Z', 120, 80),
	('o7', 'p7', '2026-11-12T08:30:00Z', 120, 80),
	('o8', 'p8', '2026-11-12T08:30:00Z', 120, 80),
	('o9', 'p9', '2026-11-12T08:30:00Z', 120, 80);

INSERT INTO public.old VALUES
	('o0', 'p0', '2026-11-12T08:30:00Z', 120, 80),
	('o1', 'p1', '2026-11-12T08:30:00Z', 120, 80),
	('o10', 'p0', '2026-11-12T08:30:00Z', 120, 80),
	('o11', 'p1', '2026-11-12T08:30:00Z', 120, 80),
	('o12', 'p2', '2026-11-12T08:30:00Z', 120, 80),
	('o14', 'p4', '2026-11-12T08:30:00Z', 120, 80),
	('o15', 'p5', '2026-11-12T08:30:00Z', 120, 80),
	('o16', 'p6', '2026-11-12T08:30:00Z', 120, 80),
	('o17', 'p7', '2026-11-12T08:30:00Z', 120, 80),
	('o18', 'p8', '2026-11-12T08:30:00Z', 120, 80),
	('o19', 'p9', '2026-11-12T08:30:00Z', 120, 80),
	('o2', 'p2', '2026-11-12T08:30:00Z', 120, 80),
	('o20', 'p0', '2026-11-12T08:30:00Z', 120, 80),
	('o21', 'p1', '2026-11-12T08:30:00Z', 120, 80),
	('o22', 'p2', '2026-11-12T08:30:00Z', 120, 80),
	('o24', 'p4', '2026-11-12T08:30:00Z', 120, 80),
	('o25', 'p5', '2026-11-12T08:30:00Z', 120, 80),
	('o26', 'p6', '2026-11-12T08:30:00Z', 120, 80),
	('o27', 'p7', '2026-11-12T08:30:00Z', 120, 80),
	('o28', 'p8', '2026-11-12T08:30:00Z', 120, 80),
	('o29', 'p9', '2026-11-12T08:30:00Z', 120, 80),
	('o4', 'p4', '2026-11-12T08:30:00Z', 120, 80),
	('o5', 'p5', '2026-11-12T08:30:00Z', 120, 80),
	('o6', 'p6', '2026-11-12T08:30:00Z', 120, 80),
	('o7', 'p7', '2026-11-12T08:30:00Z', 120, 80),
	('o8', 'p8', '2026-11-12T08:30:00Z', 120, 80),
	('o9', 'p9', '2026-11-12T08:30:00Z', 120, 80);

SELECT pg_catalog.setval('operator.audit_id_seq', 1, false);

SELECT pg_catalog.setval('operator.erasures_id_seq', 1, true);

SELECT pg_catalog.setval('operator.views_id_seq', 2, true);

ALTER TABLE ONLY operator.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);

ALTER TABLE ONLY operator.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (plan);

ALTER TABLE ONLY operator.erased
    ADD CONSTRAINT erased_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY operator.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (id);

ALTER TABLE ONLY operator.gaps
    ADD CONSTRAINT gaps_pkey PRIMARY KEY (name, since);

ALTER TABLE ONLY operator.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (job);

ALTER TABLE ONLY operator.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (job);

ALTER TABLE ONLY operator.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY operator.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (name);

ALTER TABLE ONLY operator.server
    ADD CONSTRAINT server_pkey PRIMARY KEY (one);

ALTER TABLE ONLY operator.sightings
    ADD CONSTRAINT sightings_pkey PRIMARY KEY (name);

ALTER TABLE ONLY operator.versions_1
    ADD CONSTRAINT versions_1_pkey PRIMARY KEY (resource_id);

ALTER TABLE ONLY operator.versions_2
    ADD CONSTRAINT versions_2_pkey PRIMARY KEY (resource_id);

ALTER TABLE ONLY operator.views
    ADD CONSTRAINT views_pkey PRIMARY KEY (id);

CREATE INDEX audit_id_idx ON operator.audit USING btree (id) WHERE ((change ->> 'action'::text) <> 'renew'::text);

CREATE INDEX runs_job_started_idx ON operator.runs USING btree (job, started);

CREATE INDEX versions_1_patients_idx ON operator.versions_1 USING gin (patients);

CREATE INDEX versions_1_resource_id_idx ON operator.versions_1 USING btree (resource_id) WHERE (failure IS NOT NULL);

CREATE INDEX versions_2_patients_idx ON operator.versions_2 USING gin (patients);

CREATE INDEX versions_2_resource_id_idx ON operator.versions_2 USING btree (resource_id) WHERE (failure IS NOT NULL);

CREATE UNIQUE INDEX views_name_state_idx ON operator.views USING btree (name, state) WHERE (state <> 'retired'::text);

CREATE INDEX operator_rows_1 ON public.bp USING btree (resource_id);

CREATE INDEX operator_rows_2 ON public.old USING btree (resource_id);

