-- Format 1. Each kind of record has a table, and a second one for its listings.
DO $$
DECLARE kind text;
BEGIN
  FOREACH kind IN ARRAY ARRAY['markers', 'daemons', 'sessions', 'steps', 'events', 'event_keys', 'incidents', 'alerts',
    'deliveries', 'notes', 'extractions', 'approvals', 'servers', 'definitions', 'errands', 'tallies']
  LOOP
    -- json, not jsonb: it keeps the order of keys and accepts \u0000, so a record comes back as it went in.
    EXECUTE format('CREATE TABLE %I (id text COLLATE "C" PRIMARY KEY, token bigint NOT NULL, value json NOT NULL)', 'tickd_' || kind);
    EXECUTE format('CREATE TABLE %I (key text COLLATE "C" PRIMARY KEY, id text COLLATE "C" NOT NULL)', 'tickd_' || kind || '_listings');
    EXECUTE format('CREATE INDEX ON %I (id)', 'tickd_' || kind || '_listings');
  END LOOP;
END $$;

-- Applies a batch of commits. For each it returns the place of the condition that failed, or -1.
-- It is one statement, so a client that is paused or cut off never holds the lock.
CREATE FUNCTION tickd_commit(batch jsonb, channel text) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
  one jsonb; item jsonb; records text; listings text; key text; holds boolean; stale integer;
  results integer[] := '{}';
BEGIN
  PERFORM pg_advisory_xact_lock('tickd_format'::regclass::oid::bigint);
  FOR one IN SELECT jsonb_array_elements(batch) LOOP
    stale := -1;
    FOR place IN 0 .. jsonb_array_length(one->'fence') - 1 LOOP
      item := one->'fence'->place;
      IF item ? 'most' THEN
        SELECT bool_and(coalesce((SELECT (value->>i)::bigint FROM tickd_tallies WHERE id = item->>'id'), 0) <= (item->'most'->>i)::bigint)
          INTO holds FROM generate_series(0, 2) i;
      ELSE
        EXECUTE format('SELECT (SELECT token FROM %I WHERE id = $1) IS NOT DISTINCT FROM $2', 'tickd_' || (item->>'kind'))
          INTO holds USING item->>'id', (item->>'token')::bigint;
      END IF;
      IF NOT holds THEN stale := place; EXIT; END IF;
    END LOOP;
    results := results || stale;
    CONTINUE WHEN stale >= 0;

    FOR item IN SELECT jsonb_array_elements(one->'changes') LOOP
      records := 'tickd_' || (item->>'kind'); listings := records || '_listings'; key := item->>'id';
      IF item ? 'add' THEN
        INSERT INTO tickd_tallies AS old VALUES (key, 0, (item->'add')::json) ON CONFLICT (id) DO UPDATE
          SET value = (SELECT json_agg((old.value->>i)::bigint + (item->'add'->>i)::bigint ORDER BY i) FROM generate_series(0, 2) i);
      ELSIF item ? 'value' THEN
        EXECUTE format('WITH gone AS (DELETE FROM %2$I WHERE id = $1 AND key <> ALL ($4)),
                             new AS (INSERT INTO %2$I SELECT unnest($4), $1 ON CONFLICT DO NOTHING)
                        INSERT INTO %1$I VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET token = $2, value = $3', records, listings)
          USING key, (item->>'token')::bigint, (item->>'value')::json, ARRAY(SELECT jsonb_array_elements_text(item->'listings'));
      ELSE
        EXECUTE format('WITH gone AS (DELETE FROM %2$I WHERE id >= $1 AND id < $2) DELETE FROM %1$I WHERE id >= $1 AND id < $2', records, listings)
          USING key, item->>'until';
      END IF;
    END LOOP;
    PERFORM pg_notify(channel, note) FROM jsonb_array_elements_text(one->'notes') note;
  END LOOP;
  RETURN results;
END $$;
