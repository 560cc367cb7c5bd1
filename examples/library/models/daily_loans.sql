SELECT date, count(*) AS loans, sum(books) AS books
FROM loans
GROUP BY date
