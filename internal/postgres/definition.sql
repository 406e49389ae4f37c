{{- /*
The objects that belong to one definition of one view. Every name arrives quoted.

"indexes", "functions" and "projection" are run again on existing definitions when objectsVersion rises, so they must be
safe to repeat.
*/ -}}

{{define "tables"}}
CREATE TABLE {{.Versions}} (
    resource_id  text COLLATE "C" PRIMARY KEY,
    version      bigint NOT NULL,
    writes       bigint NOT NULL,
    last_updated timestamptz NOT NULL,
    processed_at timestamptz NOT NULL DEFAULT now(),
    deleted      boolean NOT NULL,
    retracted    boolean NOT NULL,
    -- It refers to an erased Patient, so only its version is kept.
    hidden       boolean NOT NULL,
    patients     text[] COLLATE "C",
    failure      text
);
CREATE INDEX ON {{.Versions}} USING gin (patients);
CREATE INDEX ON {{.Versions}} (resource_id) WHERE failure IS NOT NULL;
CREATE TABLE {{.Table}} ({{.Typed}});
ALTER TABLE {{.Table}} ALTER resource_id SET NOT NULL;
{{end}}

{{define "indexes"}}
CREATE INDEX IF NOT EXISTS {{.TimeIndex}} ON {{.Versions}} (last_updated) WHERE NOT deleted;
{{template "row index" .}}
{{end}}

{{define "row index"}}CREATE INDEX IF NOT EXISTS {{.Index}} ON {{.Table}} (resource_id);{{end}}

{{- /*
A SQL view reads its tables as its owner, past their policies. So a reader to whom row security applies gets the rows
from a function, which runs as that reader, and gets no row for a deleted or retracted resource. OFFSET 0 keeps the
reader's own conditions away from the versions of the other rows.
*/ -}}
{{define "projection"}}
CREATE OR REPLACE FUNCTION {{.Visible}}() RETURNS SETOF record LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT {{.Columns "r"}} FROM {{.Table}} r;
END $$;
GRANT EXECUTE ON FUNCTION {{.Visible}} TO PUBLIC;

CREATE OR REPLACE VIEW {{.Projection}} AS
SELECT {{.Projected}}
FROM {{.Versions}} v LEFT JOIN {{.Table}} r USING (resource_id)
WHERE NOT row_security_active({{.TableOID}}) AND NOT v.hidden AND (v.deleted OR v.retracted OR r.resource_id IS NOT NULL)
UNION ALL
SELECT * FROM (
    SELECT {{.Projected}}
    FROM {{.Visible}}() AS r ({{.Typed}}) JOIN {{.Versions}} v USING (resource_id)
    WHERE NOT v.hidden OFFSET 0) allowed
WHERE row_security_active({{.TableOID}}) AND has_table_privilege({{.TableOID}}, 'SELECT');
{{end}}

{{- /*
A batch is one call, so no lock is held while the network or the operator is slow. Each statement in it takes a new
snapshot, so the rows are replaced only after the guard has waited for any other writer of the same resource.

Plans are cached, and the first are made while the tables are empty. The settings keep them on the indexes.
*/ -}}
{{define "signature"}}(
    _ids text[], _versions bigint[], _times timestamptz[], _deleted boolean[], _retracted boolean[], _patients text[],
    _failures text[], _writes bigint[], _rows json, _repair boolean, OUT _accepted text[], OUT _suspect text[], OUT _erased text[])
LANGUAGE plpgsql SET enable_seqscan = off SET enable_mergejoin = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    _blocked text[];
    _hidden text[];
    {{- template "variables"}}
BEGIN
    SELECT * INTO _blocked, _hidden FROM operator.suppressed('{{.Resource}}', _ids, _patients);
    _erased := _blocked || _hidden;
{{end}}

{{define "batch"}}unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes){{end}}

{{- /*
The next three are given a comparison, whose Wanted is a FROM clause with a WHERE, and whose IDs is a variable.

"differing" selects those of the resources whose stored rows are not the wanted ones.
*/ -}}
{{define "differing"}}
        SELECT id, sum(wanted) = 1 AND sum(stored) = 1 AS is_one_row FROM (
            SELECT id, sum(wanted) AS wanted, sum(1 - wanted) AS stored FROM (
                SELECT r.resource_id, ROW({{.Columns "r"}})::text COLLATE "C", 1 FROM {{.Wanted}}
                UNION ALL
                SELECT r.resource_id, ROW({{.Columns "r"}})::text COLLATE "C", 0 FROM {{.Table}} r WHERE r.resource_id = ANY ({{.IDs}})
            ) sides (id, cells, wanted) GROUP BY id, cells
        ) alike GROUP BY id HAVING bool_or(wanted <> stored)
{{- end}}

{{- /*
"replace" writes only what differs, so that triggers and subscribers see only real changes. A resource that keeps its
one row has that updated. The rows of any other go, and "insert" adds its new ones.
*/ -}}
{{define "replace"}}
        SELECT array_agg(id) FILTER (WHERE is_one_row), array_agg(id) FILTER (WHERE NOT is_one_row)
        INTO _updated, _rewritten FROM ({{template "differing" .}}) differing;
        IF _updated IS NOT NULL THEN
            FOR _row IN SELECT {{.Columns "r"}} FROM {{.Wanted}} AND r.resource_id = ANY (_updated) LOOP
                UPDATE {{.Table}} r SET ({{.Columns ""}}) = ROW({{.Columns "_row"}}) WHERE r.resource_id = _row.resource_id;
            END LOOP;
        END IF;
        IF _rewritten IS NOT NULL THEN
            DELETE FROM {{.Table}} r WHERE r.resource_id = ANY (_rewritten);
        END IF;
{{- end}}

{{define "insert"}}INSERT INTO {{.Table}} ({{.Columns ""}}) SELECT {{.Columns "r"}} FROM {{.Wanted}}{{end}}

{{define "variables"}}
    _replaced text[];
    _updated text[];
    _rewritten text[];
    _inserted text[];
    _row record;
{{- end}}

{{define "functions"}}
{{- $rows := print "json_to_recordset(_rows) AS r (" .Typed ") WHERE r.resource_id <> ALL (_erased)"}}
CREATE OR REPLACE FUNCTION {{.Write}}{{template "signature" .}}
    WITH written AS (
        INSERT INTO {{.Versions}} AS v (resource_id, version, writes, last_updated, deleted, retracted, hidden, patients, failure)
        SELECT i.id, i.version, i.writes + 1, i.last_updated, i.deleted, i.retracted, i.id = ANY (_hidden),
            CASE WHEN i.id <> ALL (_hidden) THEN string_to_array(i.patients, ' ') END,
            CASE WHEN i.id <> ALL (_hidden) THEN nullif(i.failure, '') END
        FROM {{template "batch"}}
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
    SELECT array_agg(resource_id) FILTER (WHERE NOT hidden), array_agg(resource_id) FILTER (WHERE writes > 1 OR _repair),
        array_agg(resource_id) FILTER (WHERE writes = 1 AND NOT _repair)
    INTO _accepted, _replaced, _inserted FROM written;

    IF _replaced IS NOT NULL THEN
        {{- template "replace" .Against (print $rows " AND (cardinality(_replaced) = cardinality(_ids) OR r.resource_id = ANY (_replaced))") "_replaced"}}
    END IF;
    _inserted := _inserted || _rewritten;
    IF _inserted IS NOT NULL THEN
        {{template "insert" .Against $rows ""}} AND (cardinality(_inserted) = cardinality(_ids) OR r.resource_id = ANY (_inserted));
    END IF;
    IF coalesce(cardinality(_accepted), 0) < cardinality(_ids) THEN
        _suspect := ARRAY(
            SELECT i.id FROM {{template "batch"}}, LATERAL (SELECT * FROM {{.Versions}} WHERE resource_id = i.id OFFSET 0) v
            WHERE CASE WHEN _repair THEN true WHEN i.deleted THEN NOT v.deleted ELSE i.version > v.version OR i.last_updated > v.last_updated END
            EXCEPT SELECT unnest(_accepted || CASE WHEN _repair THEN _erased END));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION {{.Compare}}{{template "signature" .}}
    _accepted := ARRAY(
        SELECT i.id FROM {{template "batch"}} LEFT JOIN LATERAL (SELECT * FROM {{.Versions}} WHERE resource_id = i.id OFFSET 0) v ON true
        WHERE i.id <> ALL (_blocked) AND CASE WHEN i.id = ANY (_hidden) THEN v.hidden IS FALSE ELSE
            (i.version, i.last_updated, false, false, i.retracted, i.patients, i.failure) IS DISTINCT FROM
            (v.version, v.last_updated, v.deleted, v.hidden, v.retracted, array_to_string(v.patients, ' '), coalesce(v.failure, '')) END
        UNION
        SELECT id FROM ({{template "differing" .Against $rows "_ids"}}) differing);
END $$;
{{end}}

{{- /*
The rest are given a succession. They make the live tables equal to the built ones by ordinary writes, which every
reader's snapshot sees whole or not at all. The rows go in steps, so that memory does not grow with the table.
*/ -}}
{{define "merge rows"}}
{{- $step := .Against (print .Built.Table " r WHERE r.resource_id > _after AND r.resource_id <= _last") "_replaced"}}
SET LOCAL enable_seqscan = off;
SET LOCAL jit = off;
DO $$
DECLARE
    _after text COLLATE "C" := '';
    _last text COLLATE "C";
    {{- template "variables"}}
BEGIN
    LOOP
        _last := coalesce(
            least(
                (SELECT resource_id FROM {{.Table}} WHERE resource_id > _after ORDER BY 1 OFFSET 499 LIMIT 1),
                (SELECT resource_id FROM {{.Built.Table}} WHERE resource_id > _after ORDER BY 1 OFFSET 499 LIMIT 1)),
            greatest((SELECT max(resource_id) FROM {{.Table}}), (SELECT max(resource_id) FROM {{.Built.Table}})));
        EXIT WHEN _last IS NULL OR _last <= _after;
        _replaced := ARRAY(
            SELECT resource_id FROM {{.Table}} WHERE resource_id > _after AND resource_id <= _last
            UNION
            SELECT resource_id FROM {{.Built.Table}} WHERE resource_id > _after AND resource_id <= _last);
        {{- template "replace" $step}}
        IF _rewritten IS NOT NULL THEN
            {{template "insert" $step}} AND r.resource_id = ANY (_rewritten);
        END IF;
        _after := _last;
    END LOOP;
END $$;
SET LOCAL enable_seqscan = on;
SET CONSTRAINTS ALL IMMEDIATE;
{{end}}

{{- /*
A resource that has no rows now blocks nothing if the table rejects its new ones. It stays failed.
*/ -}}
{{define "merge failed"}}
DO $$
DECLARE
    _id text;
BEGIN
    FOR _id IN SELECT resource_id FROM {{.Old.Versions}} WHERE failure IS NOT NULL LOOP
        BEGIN
            {{template "insert" .Against (print .Built.Table " r WHERE r.resource_id = _id") ""}};
        EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded OR plpgsql_error THEN
            DELETE FROM {{.Built.Table}} r WHERE r.resource_id = _id;
            UPDATE {{.Built.Versions}} SET failure = '{{.Rejection}}' || SQLSTATE || ')' WHERE resource_id = _id;
        END;
    END LOOP;
END $$;
{{end}}

{{- /*
No count of writes may fall below the built table's, or a repair that read it there could take it for unchanged.
*/ -}}
{{define "merge versions"}}
DELETE FROM {{.Old.Versions}} v WHERE NOT EXISTS (SELECT FROM {{.Built.Versions}} b WHERE b.resource_id = v.resource_id);
INSERT INTO {{.Old.Versions}} AS v SELECT * FROM {{.Built.Versions}} b
WHERE NOT EXISTS (
    SELECT FROM {{.Old.Versions}} v WHERE v.resource_id = b.resource_id AND v.writes >= b.writes
        AND (v.version, v.last_updated, v.deleted, v.retracted, v.hidden, v.patients, v.failure)
        IS NOT DISTINCT FROM (b.version, b.last_updated, b.deleted, b.retracted, b.hidden, b.patients, b.failure))
ON CONFLICT (resource_id) DO UPDATE SET
    version = excluded.version, writes = greatest(v.writes, excluded.writes), last_updated = excluded.last_updated,
    processed_at = excluded.processed_at, deleted = excluded.deleted, retracted = excluded.retracted,
    hidden = excluded.hidden, patients = excluded.patients, failure = excluded.failure;
{{end}}
