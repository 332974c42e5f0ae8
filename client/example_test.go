package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/quiver-cache/quiver/client"
)

// startServer runs a Quiver server for one example.
func startServer() (addr string, stop func()) {
	addr, stop, err := client.StartServer()
	if err != nil {
		log.Fatal(err)
	}
	return addr, stop
}

func Example() {
	addr, stop := startServer()
	defer stop()

	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{addr}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if err := c.Set(ctx, client.Item{Key: "greeting", Value: []byte("hello"), TTL: time.Minute}); err != nil {
		log.Fatal(err)
	}
	for _, key := range []string{"greeting", "farewell"} {
		switch item, err := c.Get(ctx, key); {
		case errors.Is(err, client.ErrNotFound):
			fmt.Println(key, "is not cached")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(key, "is", string(item.Value))
		}
	}
	// Output:
	// greeting is hello
	// farewell is not cached
}

func ExamplePipeline() {
	addr, stop := startServer()
	defer stop()

	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{addr}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	create := &client.CreateOptions{TTL: time.Hour}
	post := client.UintBKey(42)
	results, err := c.Pipeline().
		SopInsert("likers:42", []byte("ann"), create).
		SopInsert("likers:42", []byte("ann"), create).
		BopInsert("likes", client.Element{BKey: post, Value: []byte("9")}, create).
		BopIncr("likes", post, 1, nil).
		LopInsert("likes", -1, []byte("not a list"), nil).
		Execute(ctx)

	// The results that arrived are there even if some commands failed.
	for i, r := range results {
		fmt.Println(i, r.Status, r.Number)
	}
	if failed, ok := errors.AsType[*client.CommandError](err); ok {
		fmt.Println("first failure:", failed.Index, failed.Err)
	}
	// Output:
	// 0 true 0
	// 1 false 0
	// 2 true 0
	// 3 number 10
	// 4 failed 0
	// first failure: 4 quiver: key holds another type
}

func ExampleClient_BopSortMerge() {
	addr, stop := startServer()
	defer stop()

	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{addr}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	posts := c.Pipeline()
	for i, author := range []string{"ann", "bob", "ann", "bob"} {
		post := client.Element{BKey: client.UintBKey(uint64(100 + i)), Value: []byte("hello")}
		posts.BopInsert("posts:"+author, post, &client.CreateOptions{})
	}
	if _, err := posts.Execute(ctx); err != nil {
		log.Fatal(err)
	}

	newest := client.Query{From: client.UintBKey(999), To: client.UintBKey(0), Count: 3}
	feed, err := c.BopSortMerge(ctx, []string{"posts:ann", "posts:bob"}, newest, client.KeepDuplicates)
	if err != nil {
		log.Fatal(err)
	}
	for _, e := range feed.Elements {
		fmt.Println(e.BKey, e.Key)
	}
	// Output:
	// 103 posts:bob
	// 102 posts:ann
	// 101 posts:bob
}

func ExampleNew_zooKeeper() {
	ctx := context.Background()
	c, err := client.New(ctx, client.Config{ZooKeeper: []string{"127.0.0.1:2181"}, Service: "feeds"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	fmt.Println(c.Nodes(), c.Owner("greeting"))
}
