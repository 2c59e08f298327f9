// Command porcupine reads a history of single-key calls as JSON on standard input, and prints
// whether it is linearizable: Ok, Illegal, or Unknown if the search ran out of time.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/anishathalye/porcupine"
)

const patience = 2 * time.Minute

type event struct {
	Start, End int64
	Call       call
}

// A call with no reply has an unknown outcome.
type call struct {
	Kind, Key, Value string
	Reply            *string
}

// apply returns a key's next value, and the reply. An absent key's value is empty.
func (c call) apply(value string) (next, reply string) {
	switch c.Kind {
	case "get":
		return value, value
	case "set":
		return c.Value, "OK"
	case "getset", "swap":
		return c.Value, value
	case "append":
		return value + c.Value, strconv.Itoa(len(value + c.Value))
	case "del":
		return "", strconv.Itoa(min(len(value), 1))
	case "setnx":
		if value == "" {
			return c.Value, "1"
		}
		return value, "0"
	}
	panic("unknown kind of call: " + c.Kind)
}

// step returns the values that a key may have after a call.
func step(state, input, _ any) []any {
	c := input.(call)
	next, reply := c.apply(state.(string))
	switch {
	case c.Reply == nil:
		return []any{state, next}
	case *c.Reply == reply:
		return []any{next}
	}
	return nil
}

func byKey(history []porcupine.Operation) [][]porcupine.Operation {
	keys := map[string][]porcupine.Operation{}
	for _, operation := range history {
		key := operation.Input.(call).Key
		keys[key] = append(keys[key], operation)
	}
	return slices.Collect(maps.Values(keys))
}

func main() {
	var events []event
	if err := json.NewDecoder(os.Stdin).Decode(&events); err != nil {
		log.Fatal(err)
	}
	var history []porcupine.Operation
	for _, e := range events {
		history = append(history, porcupine.Operation{Input: e.Call, Call: e.Start, Return: e.End})
	}
	model := porcupine.NondeterministicModel{
		Partition: byKey,
		Init:      func() []any { return []any{""} },
		Step:      step,
	}
	fmt.Println(porcupine.CheckOperationsTimeout(model.ToModel(), history, patience))
}
