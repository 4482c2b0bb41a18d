module postern.invalid/postern

go 1.22
