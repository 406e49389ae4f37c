{{- /*
The objects that belong to one definition of one view. Every name arrives quoted.

All but "tables" are run again on existing definitions when objectsVersion rises, so they must be safe to repeat.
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
CREATE TABLE {{.Table}} (resource_id text COLLATE "C" NOT NULL, {{.Typed}});
{{end}}

{{define "indexes"}}
CREATE INDEX IF NOT EXISTS {{.TimeIndex}} ON {{.Versions}} (last_updated) WHERE NOT deleted;
CREATE INDEX IF NOT EXISTS {{.Index}} ON {{.Table}} (resource_id);
{{end}}

{{- /*
A SQL view reads its tables as its owner, past their policies. So a reader to whom row security applies gets the rows
from a function, which runs as that reader, and gets no row for a deleted or retracted resource. OFFSET 0 keeps the
reader's own conditions away from the versions of the other rows.
*/ -}}
{{define "projection"}}
CREATE OR REPLACE FUNCTION {{.Visible}}() RETURNS SETOF record LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT r.resource_id, {{.Columns "r"}} FROM {{.Table}} r;
END $$;
GRANT EXECUTE ON FUNCTION {{.Visible}} TO PUBLIC;

CREATE OR REPLACE VIEW {{.Projection}} AS
SELECT '{{.Resource}}'::text AS resource_type, resource_id, v.version, v.deleted, v.retracted, {{.Columns "r"}}, v.processed_at
FROM {{.Versions}} v LEFT JOIN {{.Table}} r USING (resource_id)
WHERE NOT row_security_active({{.TableOID}}) AND NOT v.hidden AND (v.deleted OR v.retracted OR r.resource_id IS NOT NULL)
UNION ALL
SELECT * FROM (
    SELECT '{{.Resource}}'::text, resource_id, v.version, v.deleted, v.retracted, {{.Columns "r"}}, v.processed_at
    FROM {{.Visible}}() AS r (resource_id text COLLATE "C", {{.Typed}}) JOIN {{.Versions}} v USING (resource_id)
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
    _replaced text[];
    _whole boolean;
BEGIN
    SELECT * INTO _blocked, _hidden FROM operator.suppressed('{{.Resource}}', _ids, _patients);
    _erased := _blocked || _hidden;
{{end}}

{{define "batch"}}unnest(_ids, _versions, _times, _deleted, _retracted, _patients, _failures, _writes)
    AS i (id, version, last_updated, deleted, retracted, patients, failure, writes){{end}}

{{define "rows"}}json_to_recordset(_rows) AS r (resource_id text, {{.Typed}}){{end}}

{{define "functions"}}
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
    SELECT array_agg(resource_id) FILTER (WHERE NOT hidden), array_agg(resource_id) FILTER (WHERE writes > 1 OR _repair)
    INTO _accepted, _replaced FROM written;
    _whole := coalesce(cardinality(_accepted), 0) = cardinality(_ids);

    IF _replaced IS NOT NULL THEN
        DELETE FROM {{.Table}} r WHERE r.resource_id = ANY (_replaced);
    END IF;
    IF _accepted IS NOT NULL THEN
        INSERT INTO {{.Table}} (resource_id, {{.Columns ""}})
        SELECT * FROM {{template "rows" .}} WHERE _whole OR r.resource_id = ANY (_accepted);
    END IF;
    IF NOT _whole THEN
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
        SELECT id FROM (
            SELECT r.resource_id COLLATE "C", ROW({{.Columns "r"}})::text COLLATE "C", 1 FROM {{template "rows" .}} WHERE r.resource_id <> ALL (_erased)
            UNION ALL
            SELECT r.resource_id, ROW({{.Columns "r"}})::text COLLATE "C", -1 FROM {{.Table}} r WHERE r.resource_id = ANY (_ids)
        ) sides (id, cells, side) GROUP BY id, cells HAVING sum(side) <> 0);
END $$;
{{end}}
