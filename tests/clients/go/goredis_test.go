// Package clients tests go-redis on its default settings.
package clients

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

type result[T any] interface {
	Result() (T, error)
	Args() []any
}

func connect(t *testing.T) *redis.Client {
	db := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Getenv("TACIT_PORT")})
	t.Cleanup(func() { db.Close() })
	gives(t, db.FlushAll(t.Context()), "OK")
	return db
}

func gives[T any](t *testing.T, command result[T], want T) {
	t.Helper()
	if got, err := command.Result(); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%v gave %v and error %v, not %v", command.Args(), got, err, want)
	}
}

func fails(t *testing.T, err error, prefix string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), prefix) {
		t.Fatalf("the error is %v, not %s", err, prefix)
	}
}

func TestStrings(t *testing.T) {
	db, ctx := connect(t), t.Context()
	gives(t, db.Set(ctx, "name", "Zoë\x00\xff", time.Hour), "OK")
	gives(t, db.SetNX(ctx, "name", "other", time.Hour), false)
	gives(t, db.MGet(ctx, "name", "absent"), []any{"Zoë\x00\xff", nil})
	gives(t, db.IncrBy(ctx, "visits", 5), 5)
	gives(t, db.IncrByFloat(ctx, "visits", 0.5), 5.5)
	fails(t, db.Get(ctx, "absent").Err(), redis.Nil.Error())
	fails(t, db.LPush(ctx, "name", "a").Err(), "WRONGTYPE")
}

func TestCollections(t *testing.T) {
	db, ctx := connect(t), t.Context()
	chart := map[string]string{"blood": "A", "age": "40"}
	gives(t, db.HSet(ctx, "chart", chart), 2)
	gives(t, db.HGetAll(ctx, "chart"), chart)
	gives(t, db.RPush(ctx, "queue", "a", "b", "c"), 3)
	gives(t, db.LRange(ctx, "queue", 1, -1), []string{"b", "c"})
	gives(t, db.SAdd(ctx, "left", "a", "b"), 2)
	gives(t, db.SAdd(ctx, "right", "b", "c"), 2)
	gives(t, db.SInter(ctx, "left", "right"), []string{"b"})
	ranks := []redis.Z{{Score: 1, Member: "b"}, {Score: 2.5, Member: "a"}}
	gives(t, db.ZAdd(ctx, "ranks", ranks...), 2)
	gives(t, db.ZRangeWithScores(ctx, "ranks", 0, -1), ranks)
}

func TestScans(t *testing.T) {
	db, ctx := connect(t), t.Context()
	var names, pairs []string
	for n := range 200 {
		name := fmt.Sprint("n", 100+n)
		names, pairs = append(names, name), append(pairs, name, name)
	}
	gives(t, db.MSet(ctx, pairs), "OK")
	gives(t, db.HSet(ctx, "hash", pairs), 200)
	gives(t, db.SAdd(ctx, "set", names), 200)
	for scan, want := range map[*redis.ScanCmd][]string{
		db.Scan(ctx, 0, "n*", 0):        names,
		db.HScan(ctx, "hash", 0, "", 0): pairs,
		db.SScan(ctx, "set", 0, "", 0):  names,
	} {
		var got []string
		for items := scan.Iterator(); items.Next(ctx); {
			got = append(got, items.Val())
		}
		if slices.Sort(got); scan.Err() != nil || !slices.Equal(got, want) {
			t.Fatalf("%v gave %v and error %v", scan.Args(), got, scan.Err())
		}
	}
	gives[any](t, db.Do(ctx, "RANGE", "n110", "n111"), []any{"n110", "n110", "n111", "n111"})
}

func TestScripts(t *testing.T) {
	db, ctx := connect(t), t.Context()
	add := redis.NewScript("return redis.call('INCRBY', KEYS[1], cjson.decode(ARGV[1]).n)")
	fails(t, add.EvalSha(ctx, db, []string{"sum"}, "{}").Err(), "NOSCRIPT")
	gives[any](t, add.Run(ctx, db, []string{"sum"}, `{"n": 2}`), int64(2))
	gives[any](t, add.EvalSha(ctx, db, []string{"sum"}, `{"n": 3}`), int64(5))
}

func TestBLPop(t *testing.T) {
	db, ctx := connect(t), t.Context()
	waiting := make(chan *redis.StringSliceCmd, 1)
	go func() { waiting <- db.BLPop(ctx, time.Minute, "jobs") }()
	for len(waiting) == 0 && !strings.Contains(db.Info(ctx).Val(), "blocked_clients:1") {
		time.Sleep(10 * time.Millisecond)
	}
	gives(t, db.RPush(ctx, "jobs", "first"), 1)
	gives(t, <-waiting, []string{"jobs", "first"})
}

func TestPipelinesAndWatch(t *testing.T) {
	db, ctx := connect(t), t.Context()
	for _, pipe := range []redis.Pipeliner{db.Pipeline(), db.TxPipeline()} {
		pipe.Set(ctx, "count", 1, 0)
		count := pipe.Incr(ctx, "count")
		if _, err := pipe.Exec(ctx); err != nil {
			t.Fatal(err)
		}
		gives(t, count, 2)
	}
	err := db.Watch(ctx, func(tx *redis.Tx) error {
		gives(t, db.Incr(ctx, "count"), 3)
		_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			return pipe.Del(ctx, "count").Err()
		})
		return err
	}, "count")
	fails(t, err, redis.TxFailedErr.Error())
}

func TestBeginCommitAndRollback(t *testing.T) {
	db, ctx := connect(t), t.Context()
	one := db.Conn()
	for _, end := range []string{"COMMIT", "ROLLBACK"} {
		gives[any](t, one.Do(ctx, "BEGIN"), "OK")
		gives(t, one.Set(ctx, "last", end, 0), "OK")
		gives(t, one.Get(ctx, "last"), end)
		gives[any](t, one.Do(ctx, end), "OK")
	}
	gives(t, db.Get(ctx, "last"), "COMMIT")
}

func TestConflict(t *testing.T) {
	db, ctx := connect(t), t.Context()
	first, second := db.Conn(), db.Conn()
	for _, one := range []*redis.Conn{first, second} {
		gives[any](t, one.Do(ctx, "BEGIN"), "OK")
		fails(t, one.Get(ctx, "bed").Err(), redis.Nil.Error())
	}
	gives(t, second.Set(ctx, "bed", "second", 0), "OK")
	gives[any](t, second.Do(ctx, "COMMIT"), "OK")
	first.Set(ctx, "bed", "first", 0)
	fails(t, first.Do(ctx, "COMMIT").Err(), "ABORTED")
	gives(t, db.Get(ctx, "bed"), "second")
}

func TestABrokenTransactionDoesNotGoOn(t *testing.T) {
	db, ctx := connect(t), t.Context()
	one := db.Conn()
	gives[any](t, one.Do(ctx, "BEGIN"), "OK")
	gives(t, one.Set(ctx, "before", 1, 0), "OK")
	gives[any](t, one.Do(ctx, "QUIT"), "OK")
	fails(t, one.Set(ctx, "after", 1, 0).Err(), "")
	gives(t, db.Exists(ctx, "before", "after"), 0)
}
