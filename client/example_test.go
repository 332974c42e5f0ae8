package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/quiver-cache/quiver/client"
)

func Example() {
	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{"127.0.0.1:11211"}})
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
	// It prints:
	// greeting is hello
	// farewell is not cached
}

func ExamplePipeline() {
	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{"127.0.0.1:11211"}})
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
	// It prints:
	// 0 true 0
	// 1 false 0
	// 2 true 0
	// 3 number 10
	// 4 failed 0
	// first failure: 4 quiver: key holds another type
}

func ExampleClient_BopSortMerge() {
	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{"127.0.0.1:11211"}})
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

	feed, err := c.BopSortMerge(ctx, []string{"posts:ann", "posts:bob"}, client.Newest(3), client.KeepDuplicates)
	if err != nil {
		log.Fatal(err)
	}
	for _, e := range feed.Elements {
		fmt.Println(e.BKey, e.Key)
	}
	// It prints:
	// 103 posts:bob
	// 102 posts:ann
	// 101 posts:bob
}

func ExampleClient_GetOrLoad() {
	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{"127.0.0.1:11211"}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	options := client.LoadOptions{TTL: time.Minute, Stale: 10 * time.Second}
	for range 2 {
		name, err := c.GetOrLoad(ctx, "name:42", options, func(context.Context) ([]byte, error) {
			fmt.Println("asking the database")
			return []byte("Ann"), nil
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(name))
	}
	// It prints:
	// asking the database
	// Ann
	// Ann
}

func ExampleClient_Update() {
	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{"127.0.0.1:11211"}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if err := c.Set(ctx, client.Item{Key: "cart:42", Value: []byte("tea"), TTL: time.Hour}); err != nil {
		log.Fatal(err)
	}
	cart, err := c.Update(ctx, "cart:42", func(cart []byte) ([]byte, error) {
		return append(cart, ",milk"...), nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(cart))
	// It prints:
	// tea,milk
}

func ExampleHook() {
	hook := func(ctx context.Context, call client.Call) (context.Context, func(error)) {
		return ctx, func(err error) { fmt.Println(call.Method, call.Key, err) }
	}
	ctx := context.Background()
	c, err := client.New(ctx, client.Config{Servers: []string{"127.0.0.1:11211"}, Hook: hook})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if _, err := c.Get(ctx, "nothing"); !errors.Is(err, client.ErrNotFound) {
		log.Fatal(err)
	}
	// It prints:
	// Get nothing quiver: key not found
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
