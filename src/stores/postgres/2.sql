-- Format 2.
DO $$
DECLARE kind text;
BEGIN
  FOREACH kind IN ARRAY ARRAY[
    'printouts', 'damaged', 'backfills', 'sources', 'seen', 'blobs', 'blob_uses', 'posts', 'conversations'
  ] LOOP
    EXECUTE format('CREATE TABLE %I (LIKE tickd_notes INCLUDING ALL)', 'tickd_' || kind);
    EXECUTE format('CREATE TABLE %I (LIKE tickd_notes_listings INCLUDING ALL)', 'tickd_' || kind || '_listings');
  END LOOP;
END $$;

-- What a tickd of format 1 calls. It looks at the format only when it starts.
CREATE OR REPLACE FUNCTION tickd_commit(batch jsonb, channel text) RETURNS integer[] LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION 'a newer tickd has upgraded this database; upgrade this one too';
END $$;

-- tickd_apply applies a batch whole and returns nothing, or applies none of it and returns the records that are not
-- as its writer expected. It is one statement, so a client that is paused or cut off never holds the lock.
--
-- Its text is put together here, with a copy of two parts for each kind, so that every statement is planned only once.
-- No table is joined, because a join that is planned while its table is empty reads all of it for each row.
DO $make$
DECLARE
  kinds text[] := ARRAY['markers', 'daemons', 'sessions', 'steps', 'events', 'event_keys', 'incidents', 'alerts',
    'deliveries', 'notes', 'extractions', 'approvals', 'servers', 'definitions', 'errands', 'tallies', 'printouts',
    'damaged', 'backfills', 'sources', 'seen', 'blobs', 'blob_uses', 'posts', 'conversations'];

  checking text := $part$
    IF '{kind}' = ANY (fence_kinds) THEN
      RETURN QUERY SELECT fence.kind, fence.id, stored.token, NULL::text
        FROM unnest(fence_kinds, fence_ids, fence_tokens) fence (kind, id, token)
        LEFT JOIN LATERAL (SELECT token FROM tickd_{kind} WHERE id = fence.id LIMIT 1) stored ON true
        WHERE fence.kind = '{kind}' AND stored.token IS DISTINCT FROM fence.token;
      is_stale := is_stale OR FOUND;
    END IF;
  $part$;

  changing text := $part$
    IF '{kind}' = ANY (gone_kinds) THEN
      gone_ids := ARRAY(SELECT stored.id FROM unnest(gone_kinds, gone_from, gone_until) gone (kind, low, high),
        LATERAL (SELECT id FROM tickd_{kind} WHERE id >= gone.low AND id < gone.high OFFSET 0) stored
        WHERE gone.kind = '{kind}');
      DELETE FROM tickd_{kind}_listings WHERE id = ANY (gone_ids);
      DELETE FROM tickd_{kind} WHERE id = ANY (gone_ids);
    END IF;
    IF '{kind}' = ANY (put_kinds) THEN
      INSERT INTO tickd_{kind} SELECT put.id, put.token, put.value::json
        FROM unnest(put_kinds, put_ids, put_tokens, put_values) put (kind, id, token, value) WHERE put.kind = '{kind}'
        ON CONFLICT (id) DO UPDATE SET token = excluded.token, value = excluded.value;
      DELETE FROM tickd_{kind}_listings
        WHERE id = ANY (ARRAY(SELECT put.id FROM unnest(put_kinds, put_ids) put (kind, id) WHERE put.kind = '{kind}'))
        AND key NOT IN (
          SELECT listed.key FROM unnest(listed_kinds, listed_keys) listed (kind, key) WHERE listed.kind = '{kind}');
    END IF;
    IF '{kind}' = ANY (listed_kinds) THEN
      INSERT INTO tickd_{kind}_listings SELECT listed.key, listed.id
        FROM unnest(listed_kinds, listed_keys, listed_ids) listed (kind, key, id) WHERE listed.kind = '{kind}'
        ON CONFLICT DO NOTHING;
    END IF;
  $part$;

  -- In `ceilings` and `amounts`, each id has three numbers.
  whole text := $whole$
    CREATE FUNCTION tickd_apply(
      known_format bigint, channel text, notes text[],
      fence_kinds text[], fence_ids text[], fence_tokens bigint[],
      capped_ids text[], ceilings bigint[],
      gone_kinds text[], gone_from text[], gone_until text[],
      put_kinds text[], put_ids text[], put_tokens bigint[], put_values text[],
      listed_kinds text[], listed_keys text[], listed_ids text[],
      added_ids text[], amounts bigint[]
    ) RETURNS TABLE (found_kind text, found_id text, found_token bigint, found_counters text) LANGUAGE plpgsql AS $$
    DECLARE is_stale boolean := false; gone_ids text[];
    BEGIN
      -- A migration holds this lock too.
      PERFORM pg_advisory_xact_lock('tickd_format'::regclass::oid::bigint);
      IF known_format <> (SELECT max(format) FROM tickd_format) THEN
        RAISE EXCEPTION 'a newer tickd has upgraded this database; upgrade this one too';
      END IF;
      {checking}
      IF cardinality(capped_ids) > 0 THEN
        RETURN QUERY SELECT 'tallies', capped.id, stored.token, stored.value::text
          FROM unnest(capped_ids) WITH ORDINALITY capped (id, n)
          LEFT JOIN LATERAL (SELECT * FROM tickd_tallies WHERE id = capped.id LIMIT 1) stored ON true
          WHERE EXISTS (SELECT FROM generate_series(0, 2) i
            WHERE coalesce((stored.value->>i)::bigint, 0) > ceilings[3 * capped.n - 2 + i]);
        is_stale := is_stale OR FOUND;
      END IF;
      IF is_stale THEN RETURN; END IF;
      {changing}
      IF cardinality(added_ids) > 0 THEN
        INSERT INTO tickd_tallies AS old SELECT added.id, 0, to_json(amounts[3 * added.n - 2 : 3 * added.n])
          FROM unnest(added_ids) WITH ORDINALITY added (id, n)
          ON CONFLICT (id) DO UPDATE SET value = to_json(ARRAY[
            (old.value->>0)::bigint + (excluded.value->>0)::bigint,
            (old.value->>1)::bigint + (excluded.value->>1)::bigint,
            (old.value->>2)::bigint + (excluded.value->>2)::bigint]);
      END IF;
      PERFORM pg_notify(channel, note) FROM unnest(notes) note;
    END $$
  $whole$;
BEGIN
  SELECT string_agg(replace(checking, '{kind}', kind), ''), string_agg(replace(changing, '{kind}', kind), '')
    INTO checking, changing FROM unnest(kinds) kind;
  EXECUTE replace(replace(whole, '{checking}', checking), '{changing}', changing);
END $make$;
