module skerry.io/skerry

go 1.26.0
